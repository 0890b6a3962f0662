"""Stand-ins for what libraries import or name, and plait lacks. Using one raises."""

import enum
import functools
from typing import Any, NoReturn

from plait._gaps import reason_for
from plait.compat._additions import provide


def refuse(path: str) -> NoReturn:
    """`path` is a full name, such as "torch.fx.symbolic_trace"."""
    reason = reason_for(path.partition(".")[2]) or ""
    raise NotImplementedError(f"plait lacks {path}. {reason}".rstrip())


def _named(value: Any, path: str) -> Any:
    value.__module__, _, value.__name__ = path.rpartition(".")
    value.__qualname__, value.__doc__ = value.__name__, "plait lacks this."
    return value


@functools.cache
def lacking_function(path: str) -> Any:
    return _named(lambda *_arguments, **_options: refuse(path), path)


@functools.cache
def lacking_class(path: str, methods: str = "") -> Any:
    """It can be subclassed and asked about with `isinstance`, but has no instances."""
    members = {
        "__new__": lambda *_arguments, **_options: refuse(path),
        "__class_getitem__": classmethod(lambda cls, _: cls),
        **{name: staticmethod(lacking_function(f"{path}.{name}")) for name in methods.split()},
    }
    return _named(type("", (), members), path)


@functools.cache
def _choices(path: str, members: str) -> Any:
    return _named(enum.Enum("Choices", members), path)


def stand_in(kind: str, path: str, members: str = "") -> Any:
    """From an entry of the generated layout."""
    if kind == "function":
        return lacking_function(path)
    return lacking_class(path, members) if kind == "class" else _choices(path, members)


def lack(paths: str) -> None:
    """Provides stand-ins under `torch`: classes for names with a capital, and else functions."""
    for path in paths.split():
        is_class = path.rpartition(".")[2].lstrip("_")[0].isupper()
        provide(path, (lacking_class if is_class else lacking_function)(f"torch.{path}"))
