"""Questions about, and control over, `plait.compile`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from plait import _C
from plait._compile import compile
from plait._compile.cache import clear_all

__all__ = ["compile", "disable", "is_compiling", "reset"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether this thread is being traced, by `plait.compile` or `plait.trace`."""
    return _C._is_tracing()


def disable(fn: _Function) -> _Function:
    """Marks a function that has to run in every call. A compiled caller then runs eagerly."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        _C._interrupt_trace("calls a function that is marked with plait.compiler.disable")
        return fn(*args, **kwargs)

    return cast(_Function, call)


def reset() -> None:
    """Drops the graphs of all compiled functions, and the memory that they keep."""
    clear_all()
