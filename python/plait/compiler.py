"""Questions about, and control over, `plait.compile`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from plait import _C
from plait._compile import compile

__all__ = ["compile", "disable", "is_compiling", "reset"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether this thread is within a compiled function, or `plait.trace`."""
    return _C._is_in_compiled_function() or _C._is_tracing()


def disable(fn: _Function) -> _Function:
    """Marks a function whose ops run at once, even within a compiled function."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        _C._interrupt_trace("calls a function that is marked with plait.compiler.disable")
        return _C._call_eagerly(lambda: fn(*args, **kwargs))

    return cast(_Function, call)


def reset() -> None:
    """Drops the graphs of all compiled functions, and the memory that they keep."""
    _C._clear_graph_cache()
