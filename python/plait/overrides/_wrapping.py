"""Makes overridable the functions that are written in Python."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from plait import _C
from plait.overrides._dispatch import Function, shown_as

# A wrapper is pickled and copied by its name, and shows as the function that it stands for.
_Overridable: Any = type(_C._overridable(len))
_Overridable.__reduce__ = lambda self: self.__qualname__
_Overridable.__repr__ = lambda self: repr(self.__wrapped__)


def make_overridable(namespace: dict[str, Any], names: Iterable[str] | None = None) -> None:
    """Wraps the Python functions with these names in a module; by default all that are public."""
    wrappers: dict[Function, Any] = {}
    for name in names or [name for name in namespace if not name.startswith("_")]:
        function = namespace[name]
        if isinstance(function, FunctionType | functools.partial) and function not in wrappers:
            wrapper: Any = _C._overridable(function)
            functools.update_wrapper(wrapper, function)
            wrapper.__module__ = namespace["__name__"]
            wrapper.__name__ = wrapper.__qualname__ = getattr(function, "__name__", name)
            wrappers[function] = wrapper
        namespace[name] = wrappers.get(function, function)


def is_overridable(value: object) -> bool:
    if isinstance(value, FunctionType):
        return value in shown_as.values()
    return isinstance(value, _Overridable) or getattr(value, "_is_op", None) is True
