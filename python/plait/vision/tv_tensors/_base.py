"""The base class, and the rule for what its ops return."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import plait
from plait import Tensor
from plait.overrides._dispatch import DisableTorchFunctionSubclass
from plait.utils._pytree import tree_leaves

__all__ = ["TVTensor", "set_return_type", "wrap"]

Device = str | plait.device | None

_Kind = TypeVar("_Kind", bound="TVTensor")

# Their results hold what the tensor did.
_KEEPERS = {Tensor.clone, Tensor.detach, Tensor.pin_memory, Tensor.requires_grad_, Tensor.to}


class TVTensor(Tensor):
    """The base of `Image`, `Video`, `Mask` and `BoundingBoxes`, and of kinds of your own.

    Ops give plain tensors, as their results may hold anything. Only `clone`, `detach`, `to`,
    `pin_memory` and `requires_grad_` keep the class; `wrap` restores it.
    """

    _plait_all_ops_keep_class: ClassVar[bool] = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has made the tensor."""

    @staticmethod
    def _to_tensor(
        data: Any,
        dtype: plait.dtype | None = None,
        device: Device = None,
        requires_grad: bool | None = None,
    ) -> Tensor:
        """For a subclass's `__new__`. It shares memory with `data` where it can."""
        tensor = plait.as_tensor(plain(data), dtype=dtype, device=device)
        if requires_grad is None or requires_grad == tensor.requires_grad:
            return tensor
        return tensor.detach().requires_grad_(requires_grad)

    @classmethod
    def wrap(cls, tensor: Tensor, like: Any, **kwargs: Any) -> Self:
        """What `tv_tensors.wrap` calls. A subclass with attributes overrides it to copy them."""
        if kwargs:
            raise TypeError(f"wrap: {cls.__name__} has no attribute {next(iter(kwargs))!r} to set")
        wrapped: Self = tensor.as_subclass(cls)
        return wrapped

    @classmethod
    def __torch_function__(
        cls,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if not all(issubclass(cls, kind) for kind in types):
            return NotImplemented
        with DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            if cls._plait_all_ops_keep_class or (func in _KEEPERS and isinstance(args[0], cls)):
                model = next(x for x in tree_leaves([args, kwargs]) if isinstance(x, cls))
                return _restored(result, model)
            return result.as_subclass(Tensor) if isinstance(result, cls) else result

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self.detach().clone().requires_grad_(self.requires_grad)


def _restored(result: Any, model: TVTensor) -> Any:
    if isinstance(result, Tensor) and not isinstance(result, type(model)):
        # Not `wrap`, as an op's result may have a shape that the class would refuse.
        restored = result.as_subclass(type(model))
        vars(restored).update(vars(model))
        return restored
    if type(result) in (tuple, list):
        return type(result)(_restored(part, model) for part in result)
    return result


def plain(value: Any) -> Any:
    """A TVTensor as a plain tensor. Anything else stays as it is."""
    return value.as_subclass(Tensor) if isinstance(value, TVTensor) else value


def wrap(wrappee: Tensor, *, like: _Kind, **kwargs: Any) -> _Kind:
    """Gives a tensor the class and the attributes of `like`, without a copy.

    For boxes, `format=`, `canvas_size=` and `clamping_mode=` replace those of `like`.
    """
    if not isinstance(like, TVTensor):
        raise TypeError(f"wrap: expected a TVTensor as like, but got {type(like).__name__}")
    return type(like).wrap(wrappee, like, **kwargs)


def set_return_type(return_type: str) -> contextlib.AbstractContextManager[Any]:
    """With "TVTensor" all ops keep the class, and with "Tensor" they stop.

    It lasts for good, or to the end of a `with` block.
    """
    if return_type.lower() not in ("tensor", "tvtensor"):
        raise ValueError(
            f"set_return_type: expected 'Tensor' or 'TVTensor', but got {return_type!r}"
        )
    undo = contextlib.ExitStack()
    undo.callback(
        setattr, TVTensor, "_plait_all_ops_keep_class", TVTensor._plait_all_ops_keep_class
    )
    TVTensor._plait_all_ops_keep_class = return_type.lower() == "tvtensor"
    return undo
