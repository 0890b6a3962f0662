"""Questions about, and control over, `plait.compile`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from plait import _C
from plait._compile import compile

__all__ = ["compile", "disable", "is_compiling", "reset"]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_compiling() -> bool:
    """Whether this thread is within a compiled function, or `plait.trace`."""
    return _C._is_in_compiled_function() or _C._is_tracing()


@overload
def disable(fn: _Function, recursive: bool = True, *, reason: str | None = None) -> _Function: ...
@overload
def disable(
    fn: None = None, recursive: bool = True, *, reason: str | None = None
) -> Callable[[_Function], _Function]: ...
def disable(fn: Any = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Marks a function whose ops run at once, even within a compiled function.

    Without `recursive` its callees are to be compiled. plait sees only ops and not who calls them,
    so the function is then left as it is, and its code still runs in every call.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if not recursive:
        return fn
    if isinstance(fn, type):
        fn.__call__ = disable(fn.__call__, reason=reason)  # type: ignore[method-assign]
        return fn
    marked = "plait.compiler.disable" + (f" ({reason})" if reason else "")

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        _C._interrupt_trace(f"calls a function that is marked with {marked}")
        return _C._call_eagerly(lambda: fn(*args, **kwargs))

    return call


def reset() -> None:
    """Drops the graphs of all compiled functions, and the memory that they keep."""
    _C._clear_graph_cache()
