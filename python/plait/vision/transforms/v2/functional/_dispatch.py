"""Which kinds of input each function takes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import PIL.Image

from plait import Tensor
from plait.vision.tv_tensors import BoundingBoxes, Image, Mask, TVTensor, Video

__all__ = ["is_pure_tensor", "register_kernel"]

Function = Callable[..., Any]
_Function = TypeVar("_Function", bound=Function)

# `Tensor` stands for plain tensors here, and for no TVTensor.
TENSOR_IMAGES = (Tensor, Image, Video)
IMAGES = (*TENSOR_IMAGES, PIL.Image.Image)
EVERYTHING = (*IMAGES, Mask, BoundingBoxes)

_KERNELS: dict[Function, dict[type, Function]] = {}


def is_pure_tensor(inpt: object) -> bool:
    """Whether it is a tensor, but no TVTensor."""
    return isinstance(inpt, Tensor) and not isinstance(inpt, TVTensor)


def kernel_for(functional: Function, kind: type) -> Function | None:
    kernels = _KERNELS[functional]
    for base in kind.__mro__:
        if base in kernels or base is TVTensor:
            return kernels.get(base)
    return None


def takes(kinds: tuple[type, ...]) -> Callable[[_Function], _Function]:
    """The function then refuses other kinds, unless `register_kernel` has added them."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def dispatch(inpt: Any, *args: Any, **kwargs: Any) -> Any:
            kernel = kernel_for(dispatch, type(inpt))
            if kernel is None:
                names = ("Pillow image" if k is PIL.Image.Image else k.__name__ for k in kinds)
                raise TypeError(
                    f"{function.__name__}: expected one of {', '.join(names)}, but got "
                    f"{type(inpt).__module__}.{type(inpt).__name__}"
                )
            return kernel(inpt, *args, **kwargs)

        _KERNELS[dispatch] = dict.fromkeys(kinds, function)
        return cast(_Function, dispatch)

    return decorate


def register_kernel(
    functional: Function | str, tv_tensor_cls: type[TVTensor]
) -> Callable[[_Function], _Function]:
    """Decorates what `functional`, and the transforms that use it, do to a TVTensor of your own."""
    found = [known for known in _KERNELS if functional in (known, known.__name__)]
    if not found:
        raise ValueError(
            f"register_kernel: expected a function of v2.functional, but got {functional!r}"
        )
    is_tv_tensor = isinstance(tv_tensor_cls, type) and issubclass(tv_tensor_cls, TVTensor)
    if not is_tv_tensor or tv_tensor_cls in (*EVERYTHING, *_KERNELS[found[0]]):
        raise ValueError(
            "register_kernel: expected a subclass of TVTensor of your own that has no kernel for "
            f"{found[0].__name__} yet, but got {tv_tensor_cls!r}"
        )

    def register(kernel: _Function) -> _Function:
        _KERNELS[found[0]][tv_tensor_cls] = kernel
        return kernel

    return register


def keeping_kind(function: Function, inpt: Any, *args: Any) -> Any:
    """Calls a function of plain tensors, and gives the result or results the class of `inpt`."""
    if not isinstance(inpt, TVTensor):
        return function(inpt, *args)
    result = function(inpt.as_subclass(Tensor), *args)
    if isinstance(result, tuple):
        return tuple(type(inpt).wrap(part, inpt) for part in result)
    return type(inpt).wrap(result, inpt)
