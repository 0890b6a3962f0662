"""The register of what compat adds to plait's names, or puts in their place."""

import types
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

#: By the module's full name, such as "torch.jit".
ADDITIONS: dict[str, dict[str, Any]] = defaultdict(dict)


def provide(paths: str, value: T) -> T:
    """Puts a value at each of these paths under `torch`, which have white space between them."""
    for path in paths.split():
        module, _, name = f"torch.{path}".rpartition(".")
        ADDITIONS[module][name] = value
    return value


def at(paths: str) -> Callable[[T], T]:
    """`provide` as a decorator. Pickles know the function or class by the first path."""

    def decorate(value: T) -> T:
        if isinstance(value, type | types.FunctionType):
            value.__module__, _, name = f"torch.{paths.split()[0]}".rpartition(".")
            value.__name__ = value.__qualname__ = name
        return provide(paths, value)

    return decorate


def answer(paths: str, value: object) -> None:
    """Provides a function that always gives `value`."""
    at(paths)(lambda *_arguments, **_options: value)
