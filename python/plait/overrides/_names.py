"""Lists the functions that can be overridden."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

from plait._C import Tensor
from plait.overrides._dispatch import Function
from plait.overrides._wrapping import is_overridable

_MODULES = ("", ".nn.functional", ".nn.init", ".linalg", ".special", ".autograd")


def _everything() -> Iterator[tuple[Any, str, Function]]:
    """Each function with its namespace and its full name."""
    for path in (f"plait{suffix}" for suffix in _MODULES):
        for name, value in list(vars(sys.modules[path]).items()):
            if not name.startswith("_") and is_overridable(value):
                yield sys.modules[path], f"{path}.{name}", value
    for name, value in vars(Tensor).items():
        if isinstance(value, property):
            yield value, f"plait.Tensor.{name}.__get__", value.__get__
            if value.fset is not None:
                yield value, f"plait.Tensor.{name}.__set__", value.__set__
        elif is_overridable(value):
            yield Tensor, f"plait.Tensor.{name}", value


@functools.cache
def get_overridable_functions() -> dict[Any, list[Function]]:
    """The functions that can be overridden, by their module, class or property."""
    functions: dict[Any, list[Function]] = {}
    for namespace, _, function in _everything():
        functions.setdefault(namespace, []).append(function)
    return functions


@functools.cache
def _names() -> dict[Function, str]:
    names: dict[Function, str] = {}
    for _, name, function in _everything():
        # Of its aliases, a function goes by the one that it was defined under.
        own = f"{getattr(function, '__module__', '')}.{function.__qualname__}"
        if function not in names or name == own:
            names[function] = name
    return names


def resolve_name(f: Function) -> str | None:
    """The public name of the `func` that an override gets, such as "plait.Tensor.add"."""
    library = sys.modules.get("plait.library")
    return str(f) if library and isinstance(f, library.CustomOpDef) else _names().get(f)


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether it is a method of Tensor, or the `__get__` or `__set__` of one of its properties."""
    return _names().get(func, "").startswith("plait.Tensor.")
