"""Stand-ins for what libraries import or name, and plait lacks. Using one raises."""

import enum
import functools
import re
from typing import Any, NoReturn

from plait._gaps import reason_for
from plait.compat._additions import name_as, provide


def refuse(path: str) -> NoReturn:
    """`path` is a full name, such as "torch.fx.symbolic_trace"."""
    root, _, rest = path.partition(".")
    reason = (root == "torch" and reason_for(rest)) or ""
    raise NotImplementedError(f"plait lacks {path}. {reason}".rstrip())


def _named(value: Any, path: str) -> Any:
    name_as(value, path)
    value.__doc__ = "plait lacks this."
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


def name_in(entry: str) -> str:
    return re.split(r"[(!=.]", entry, maxsplit=1)[0]


def stand_in(module: str, entry: str) -> Any:
    """For an entry of the layout: `function()`, `Error!`, `Enum=A=B` or `Class.static_method`."""
    path = f"{module}.{name_in(entry)}"
    if entry.endswith("()"):
        return lacking_function(path)
    if entry.endswith("!"):
        # Nothing raises it, but programs may catch it or filter it.
        return _named(type("", (UserWarning if "Warning" in entry else RuntimeError,), {}), path)
    if "=" in entry:
        return _named(enum.Enum("Choices", entry.split("=")[1:]), path)
    return lacking_class(path, " ".join(entry.split(".")[1:]))


def lack(paths: str) -> None:
    """Provides stand-ins under `torch`: classes for names with a capital, and else functions."""
    for path in paths.split():
        is_class = path.rpartition(".")[2].lstrip("_")[0].isupper()
        provide(path, (lacking_class if is_class else lacking_function)(f"torch.{path}"))
