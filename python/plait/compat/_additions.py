"""The register of what compat adds to plait's names, or puts in their place."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

#: By the module's full name, such as "torch.jit".
ADDITIONS: dict[str, dict[str, Any]] = defaultdict(dict)
_NAMED: list[tuple[str, Any]] = []


def provide(paths: str, value: T) -> T:
    """Puts a value at each of these paths under `torch`, which have white space between them."""
    for path in paths.split():
        module, _, name = f"torch.{path}".rpartition(".")
        ADDITIONS[module][name] = value
    return value


def at(paths: str) -> Callable[[T], T]:
    """`provide` as a decorator. Pickles know the function or class by the first path."""

    def decorate(value: T) -> T:
        _NAMED.append((f"torch.{paths.split()[0]}", value))
        return provide(paths, value)

    return decorate


def answer(paths: str, value: object) -> None:
    """Provides a function that always gives `value`."""
    at(paths)(lambda *_arguments, **_options: value)


def hint_within(paths: str) -> None:
    """Provides a context manager for a hint that changes no result, and so does nothing."""

    @at(paths)
    @contextlib.contextmanager
    def within(*_arguments: Any, **_options: Any) -> Iterator[None]:
        yield


def name_as(value: Any, path: str) -> None:
    value.__module__, _, value.__name__ = path.rpartition(".")
    value.__qualname__ = value.__name__


def rename_all() -> None:
    """Names what `at` has provided. Some of it is plait's own, so this waits for `enable`."""
    for path, value in _NAMED:
        name_as(value, path)
