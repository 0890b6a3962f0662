"""Turns the recording of gradients on and off for this thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast, overload

from plait import _C

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode:
    """A context manager and decorator that sets the mode to `_enabled`."""

    _enabled: bool

    def __init__(self) -> None:
        self._previous: list[Any] = []

    def _switch(self) -> Any:
        """Sets the mode, and returns what `_restore` needs."""
        previous = _C.is_grad_enabled()
        _C._set_grad_enabled(self._enabled)
        return previous

    def _restore(self, previous: Any) -> None:
        _C._set_grad_enabled(previous)

    def __enter__(self) -> None:
        self._previous.append(self._switch())

    def __exit__(self, *exception: object) -> None:
        self._restore(self._previous.pop())

    def __call__(self, function: _Function) -> _Function:
        # Each call keeps its own previous mode, since threads share the decorator.
        def run(step: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            previous = self._switch()
            try:
                return step(*args, **kwargs)
            finally:
                self._restore(previous)

        def call(*args: Any, **kwargs: Any) -> Any:
            return run(function, *args, **kwargs)

        # The mode holds while the generator runs, and not while it is suspended.
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            step, argument = generator.send, None
            while True:
                try:
                    item = run(step, argument)
                except StopIteration as stop:
                    return stop.value
                try:
                    step, argument = generator.send, (yield item)
                except BaseException as error:
                    step, argument = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(_Function, functools.wraps(function)(wrapper))


class _FixedMode(_Mode):
    """Also decorates without parentheses."""

    @overload
    def __new__(cls, /) -> Self: ...
    @overload
    def __new__(cls, function: _Function, /) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., Any] | None = None, /) -> Any:
        return super().__new__(cls) if function is None else cls()(function)


class no_grad(_FixedMode):
    """Records no gradients within a `with` block or a decorated function."""

    _enabled = False


class enable_grad(_FixedMode):
    """Records gradients within a `with` block or a decorated function."""

    _enabled = True


class inference_mode(_Mode):
    """Like `no_grad`, but `enable_grad` within it has no effect. It gives ordinary tensors."""

    @overload
    def __new__(cls, mode: bool = True) -> Self: ...
    @overload
    def __new__(cls, mode: _Function) -> _Function: ...  # type: ignore[misc]
    def __new__(cls, mode: Any = True) -> Any:
        return cls()(mode) if callable(mode) else super().__new__(cls)

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._enabled = not mode

    def _switch(self) -> Any:
        previous = super()._switch(), _C.is_inference_mode_enabled()
        _C._set_inference_mode(not self._enabled)
        return previous

    def _restore(self, previous: Any) -> None:
        super()._restore(previous[0])
        _C._set_inference_mode(previous[1])


class set_grad_enabled(_Mode):
    """Sets the mode at once. Used in `with` or as a decorator, it restores the mode afterwards."""

    def __init__(self, mode: bool) -> None:
        self._enabled = mode
        self._before = _C.is_grad_enabled()
        _C._set_grad_enabled(mode)

    def __enter__(self) -> None:
        _C._set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C._set_grad_enabled(self._before)

    def __call__(self, function: _Function) -> _Function:
        _C._set_grad_enabled(self._before)
        return super().__call__(function)
