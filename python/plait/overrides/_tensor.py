"""What subclasses of Tensor inherit."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait._origin import is_own_module
from plait._size import Size
from plait.overrides._dispatch import (
    DisableTorchFunction,
    DisableTorchFunctionSubclass,
    Function,
    no_override,
)


@functools.cache
def get_default_nowrap_functions() -> set[Function]:
    """The functions whose results the default override leaves as they are: a tensor's fields."""
    return {vars(Tensor)["grad"].__get__}


def _convert(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else result.as_subclass(cls)
    if not isinstance(result, (tuple, list)) or type(result) is Size:
        return result
    items = [_convert(item, cls) for item in result]
    if all(new is old for new, old in zip(items, result, strict=True)):
        return result
    return getattr(type(result), "_make", type(result))(items)


def _is_pytorchs(func: Function) -> bool:
    home = getattr(getattr(func, "__objclass__", func), "__module__", None)
    return str(home).partition(".")[0] == "torch" and not is_own_module(home)


def _keep_subclass(
    cls: type[Tensor],
    func: Function,
    types: Sequence[type],
    args: Sequence[Any] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    """Calls `func`, and gives the tensors that it returns this class."""
    # PyTorch calls this for a tensor of plait's too, and would do so again if `func` were called.
    if _is_pytorchs(func):
        raise TypeError(
            f"PyTorch's {func.__name__}() got a plait tensor; convert it with torch.from_dlpack"
        )
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    with DisableTorchFunctionSubclass():
        result = func(*args, **(kwargs or {}))
        return result if func in get_default_nowrap_functions() else _convert(result, cls)


class _Format:
    """`Tensor.format`, which an instance's own attribute may hide, as PyTorch has no such name."""

    def __get__(self, instance: Tensor | None, owner: type) -> Any:
        return vars(Tensor)["format"].__get__(instance, owner)


def _init_subclass(cls: Any, /, **options: Any) -> None:
    super(Tensor, cls).__init_subclass__(**options)
    if cls.format is Tensor.format:
        cls.format = _Format()


Tensor.__init_subclass__ = classmethod(_init_subclass)  # type: ignore[assignment, method-assign]
Tensor.__torch_function__ = classmethod(_keep_subclass)
# Programs find these where PyTorch has them.
vars(_C).update(
    DisableTorchFunction=DisableTorchFunction,
    DisableTorchFunctionSubclass=DisableTorchFunctionSubclass,
    _disabled_torch_function_impl=no_override,
)
