"""`plait.compile`, and what it returns."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, overload

from plait import _C

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


class _Settings(NamedTuple):
    fullgraph: bool
    cache_size: int


class CompiledFunction(_C._Compiled):
    """Stands for a function, also as a method."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], settings: _Settings) -> None:
        super().__init__(function, *settings)
        functools.update_wrapper(self, function, updated=())
        self._plait_settings = settings

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        # As a class's attribute, it binds just where the function would.
        if instance is None or not isinstance(self.__wrapped__, types.FunctionType):
            return self
        return types.MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function's name leads here, so the function itself cannot be pickled.
        found: object = sys.modules.get(self.__module__)
        name: str = getattr(self, "__qualname__", "")
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (_restore, (self.__wrapped__, *self._plait_settings))


@functools.singledispatch
def _restore(model: Callable[..., Any], fullgraph: bool, cache_size: int) -> Callable[..., Any]:
    """Pickles name this function. modules.py has its case for modules."""
    return CompiledFunction(model, _Settings(fullgraph, cache_size))


@overload
def compile(
    model: _Function,
    *,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    backend: str = ...,
    mode: str | None = ...,
    options: dict[str, Any] | None = ...,
    disable: bool = ...,
    recompile_limit: int | None = ...,
) -> _Function: ...
@overload
def compile(
    model: None = None,
    *,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
    backend: str = ...,
    mode: str | None = ...,
    options: dict[str, Any] | None = ...,
    disable: bool = ...,
    recompile_limit: int | None = ...,
) -> Callable[[_Function], _Function]: ...
def compile(
    model: Callable[..., Any] | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
    recompile_limit: int | None = None,
) -> Any:
    """Fuses the kernels of a function or module. Its code runs in every call, as it does eagerly.

    It may be a whole training step, or a model whose result is differentiated outside. A compiled
    module shares all its attributes with the original, so its state dict has the same keys.

    Args:
        fullgraph: Raises where the function reads a value that it has computed, which ends a graph.
        recompile_limit: The most graphs that are kept for it. By default only their size counts.
        disable: Returns `model` itself, as does `backend="eager"`.
        dynamic, mode: Speed hints, which change nothing. Each shape gets a graph of its own.
    """
    if backend not in ("inductor", "plait", "eager"):
        raise ValueError(
            f"compile: expected the backend 'plait', 'inductor' or 'eager', but got {backend!r}"
        )
    if mode not in _MODES:
        raise ValueError(f"compile: expected a mode among {_MODES}, but got {mode!r}")
    if options:
        raise NotImplementedError(f"compile: expected no options, but got {options!r}")
    size = sys.maxsize if recompile_limit is None else recompile_limit
    if not isinstance(size, int) or size < 1:
        raise ValueError(f"compile: expected a positive recompile_limit, but got {size!r}")

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"compile: expected a function or a module, but got {function!r}")
        return function if disable or backend == "eager" else _restore(function, fullgraph, size)

    return decorate if model is None else decorate(model)
