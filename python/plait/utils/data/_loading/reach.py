"""Finds the generators that an object can reach, through its attributes and its code."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from plait import Tensor
from plait.utils.data._loading.generators import Handle, handle_of

# A longer list or dict is taken for data, unless its first item holds a generator.
_FEW_ITEMS = 64
# The search ends here, as a dataset may refer to the whole program.
_MOST_OBJECTS = 50_000
_LEAVES = (type(None), int, float, str, bytes, range, Tensor, types.ModuleType)
# The standard library's other objects, such as loggers, are of no concern to a dataset.
_OPAQUE_MODULES = (sys.stdlib_module_names | {"numpy"}) - {"argparse", "collections", "types"}
_SHUFFLING = re.compile(r"shuffl|permut|randperm|argsort|^sample$|^choice$")


class Found(NamedTuple):
    """A generator, and whether the code of what holds it puts things in a random order."""

    handle: Handle
    shuffles: bool


def find_generators(root: Any, name: str, skips_long: bool = False) -> dict[str, Found]:
    """Each once, under its shortest path from `name`. That is the same in a copy of `root`."""
    paths: dict[int, str] = {}
    found: dict[str, Found] = {}
    queue, seen = [(name, root, False)], set()
    for path, value, shuffles in queue:
        if handle := handle_of(value):
            path = paths.setdefault(handle.identity, path)
            if shuffles or path not in found:
                found[path] = Found(handle, shuffles)
        elif id(value) not in seen and len(queue) < _MOST_OBJECTS:
            seen.add(id(value))
            shuffles = shuffles or _mentions_shuffling(value)
            queue += [
                (f"{path}.{key}", part, shuffles and not _is_transform(part, value))
                for key, part in _parts(value, skips_long)
                if not issubclass(type(part), _LEAVES)
            ]
    return found


def _is_transform(part: Any, owner: Any) -> bool:
    """Whether `part` is called by its owner, and is no piece of the owner's own code."""
    code = type, types.FunctionType, staticmethod
    is_own_code = issubclass(type(part), code) and issubclass(type(owner), code)
    return callable(part) and part is not type(owner) and not is_own_code


def _parts(value: Any, skips_long: bool) -> Iterator[tuple[Any, Any]]:
    """It runs none of the value's own code."""
    kind = type(value)
    if issubclass(kind, list | tuple | dict):
        yield from _items(value, skips_long)
    if issubclass(kind, type):
        if _is_programs(value):
            yield from [*vars(value).items(), *enumerate(value.__bases__)]
    elif kind is types.FunctionType:
        yield from _variables(value)
    elif kind in (types.MethodType, staticmethod, classmethod):
        yield from [("self", getattr(value, "__self__", None)), ("function", value.__func__)]
    elif kind is types.BuiltinMethodType:
        yield "self", value.__self__
    elif kind is functools.partial:
        yield from [("func", value.func), *enumerate(value.args), *value.keywords.items()]
    elif str(kind.__module__).partition(".")[0] not in _OPAQUE_MODULES:
        yield from _attributes(value)
        yield "class", kind


def _items(container: Any, skips_long: bool) -> list[tuple[int, Any]]:
    # A subclass, such as a dataset, may mean something else by iterating.
    base: Any = next(base for base in (list, tuple, dict) if issubclass(type(container), base))
    items = dict.values(container) if base is dict else base.__iter__(container)
    if base.__len__(container) <= _FEW_ITEMS:
        return list(enumerate(items))
    first = next(iter(dict.values(container))) if base is dict else base.__getitem__(container, 0)
    return list(enumerate(items)) if not skips_long and find_generators(first, "", True) else []


def _attributes(value: Any) -> list[tuple[str, Any]]:
    attributes = {}
    with contextlib.suppress(AttributeError):
        attributes.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):
                    attributes[name] = slot.__get__(value)
    return [(name, part) for name, part in attributes.items() if name != "_plait_activity"]


def _variables(function: types.FunctionType) -> Iterator[tuple[Any, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is not assigned yet
            yield name, cell.cell_contents
    if _is_programs(function):
        yield from [
            *enumerate(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).items(),
        ]
        yield from [(name, function.__globals__.get(name)) for name in _names(function.__code__)]


def _is_programs(definition: Any) -> bool:
    """Whether a class or function is no library's. Searching libraries would take long."""
    module = str(definition.__module__)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    return package != "plait" and package not in sys.stdlib_module_names and "-packages" not in file


def _mentions_shuffling(value: Any) -> bool:
    if type(value) is types.FunctionType:
        return any(map(_SHUFFLING.search, _names(value.__code__)))
    if type(value) in (types.MethodType, types.BuiltinMethodType):
        return bool(_SHUFFLING.search(getattr(value, "__name__", "")))
    kind: type = type(value)
    return _class_mentions_shuffling(kind)


@functools.lru_cache(1024)
def _class_mentions_shuffling(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    functions = (m.__func__ if type(m) in (staticmethod, classmethod) else m for m in members)
    return any(_mentions_shuffling(f) for f in functions if type(f) is types.FunctionType)


@functools.lru_cache(1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names."""
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return sum(inner, code.co_names)
