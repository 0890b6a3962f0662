"""Lets modes, subclasses of Tensor and other classes take over plait's functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Self, TypeVar, cast

from plait import _C
from plait.overrides._dispatch import Function, dispatch, pop_mode, push_mode
from plait.overrides._names import (
    get_overridable_functions,
    is_tensor_method_or_property,
    resolve_name,
)
from plait.overrides._tensor import get_default_nowrap_functions

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]

_Function = TypeVar("_Function", bound=Function)


class TorchFunctionMode:
    """Within `with mode:`, this thread's calls of plait's functions go to `__torch_function__`.

    The mode is off while that runs. Modes come before arguments, and inner ones before outer ones.
    """

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: expected a __torch_function__ method")

    def __enter__(self) -> Self:
        push_mode(self)
        return self

    def __exit__(self, *error: object) -> None:
        pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that changes nothing."""

    def __torch_function__(
        self,
        func: Function,
        types: tuple[type, ...],
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a mode or one of these arguments would override a call."""
    return _C._has_override(tuple(relevant_args))


def has_torch_function_unary(arg: Any, /) -> bool:
    """`has_torch_function` for one argument."""
    return _C._has_override((arg,))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function` for arguments that are given one by one."""
    return _C._has_override(args)


def handle_torch_function(
    public_api: Function, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any
) -> Any:
    """Gives the call `public_api(*args, **kwargs)` to the mode, or to one of `relevant_args`."""
    return dispatch(public_api, relevant_args, args, kwargs)


def wrap_torch_function(
    dispatcher: Callable[..., Iterable[Any]],
) -> Callable[[_Function], _Function]:
    """Makes a function overridable. `dispatcher` takes its arguments, and gives those that may."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return dispatch(wrapper, relevant, args, kwargs)
            return function(*args, **kwargs)

        return cast(_Function, wrapper)

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether it is a tensor, or has a `__torch_function__`."""
    return hasattr(inp, "__torch_function__")
