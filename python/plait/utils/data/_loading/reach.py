"""Finds the generators that an object can reach, through its attributes and its code."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

from plait import Tensor
from plait._origin import is_own_module
from plait.utils.data._loading.generators import Handle, handle_of
from plait.utils.data._loading.worker_info import get_worker_info
from plait.utils.data.dataset import Dataset, IterableDataset

# A longer list or dict is taken for data, unless the search finds something in its first item.
_FEW_ITEMS = 64
# The search ends here, as a dataset may refer to the whole program.
_MOST_OBJECTS = 50_000
_LEAVES = (type(None), int, float, str, bytes, range, Tensor, types.ModuleType)
# The standard library's other objects, such as loggers, are of no concern to a dataset.
_OPAQUE_MODULES = {*sys.stdlib_module_names, "numpy"}
_OPAQUE_MODULES -= {"argparse", "collections", "functools", "types"}


class Reach(NamedTuple):
    """What the search has found."""

    # Each once, under its shortest path. That is the same in a copy of the object.
    generators: dict[str, Handle]
    # Whether it may give each worker a share of a stream.
    shards: bool
    # The identities of the generators that may decide the order which is shared out.
    ordering: set[int]


def search(root: Any, name: str, skips_long: bool = False) -> Reach:
    """Paths begin with `name`."""
    found: dict[int, tuple[str, Handle]] = {}
    ordering, shards, transform_shards = set(), False, False
    queue, seen = [(name, root, False)], set()
    for path, value, in_transform in queue:
        if handle := handle_of(value):
            found.setdefault(handle.identity, (path, handle))
            if not in_transform:
                ordering.add(handle.identity)
        elif (id(value), in_transform) not in seen and len(queue) < _MOST_OBJECTS:
            seen.add((id(value), in_transform))
            in_transform = in_transform or _is_transform(type(value))
            if _may_shard(value):
                shards, transform_shards = True, transform_shards or in_transform
            queue += [
                (f"{path}.{key}", part, in_transform)
                for key, part in _parts(value, skips_long)
                if not issubclass(type(part), _LEAVES)
            ]
    shards = shards or len(queue) >= _MOST_OBJECTS
    return Reach(dict(found.values()), shards, set(found) if transform_shards else ordering)


def _is_transform(kind: type) -> bool:
    """Whether its instances make single samples. Functions are part of whatever calls them."""
    if issubclass(kind, Dataset):
        return not issubclass(kind, IterableDataset)
    if issubclass(kind, type) or kind.__module__ in ("builtins", "functools"):
        return False
    calls, iterates = (any(n in vars(b) for b in kind.__mro__) for n in ("__call__", "__iter__"))
    return calls and not iterates


def _may_shard(value: Any) -> bool:
    if type(value) is types.FunctionType:
        return value is get_worker_info or "get_worker_info" in _names(value.__code__)
    if not issubclass(type(value), type) or IterableDataset not in value.__mro__:
        return False
    # A library's code is not searched, so its streams are taken to do so.
    is_known = _is_programs(value.__module__) or is_own_module(value.__module__)
    return hasattr(value, "apply_sharding") or not is_known


def _parts(value: Any, skips_long: bool) -> Iterator[tuple[Any, Any]]:
    """It runs none of the value's own code."""
    kind = type(value)
    if issubclass(kind, list | tuple | dict):
        yield from _items(value, skips_long)
    if issubclass(kind, type):
        if _is_programs(value.__module__):
            yield from [*vars(value).items(), *enumerate(value.__bases__)]
    elif kind is types.FunctionType:
        yield from _variables(value)
    elif kind in (types.MethodType, staticmethod, classmethod):
        yield from [("self", getattr(value, "__self__", None)), ("function", value.__func__)]
    elif kind is property:
        yield "function", value.fget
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
    return list(enumerate(items)) if not skips_long and any(search(first, "", True)) else []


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
    if _is_programs(function.__module__):
        yield from [
            *enumerate(function.__defaults__ or ()),
            *(function.__kwdefaults__ or {}).items(),
        ]
        names = _names(function.__code__)
        scopes = [function.__globals__]
        for scope in scopes:
            prefix = "" if scope is scopes[0] else f"{scope.get('__name__')}."
            for name in names:
                yield prefix + name, (value := scope.get(name))
                # The code may name a member of a module, or import it on the spot.
                module = sys.modules.get(name) if value is None else value
                is_searched = type(module) is types.ModuleType and _is_programs(module.__name__)
                if is_searched and all(vars(module) is not other for other in scopes):
                    scopes.append(vars(module))


def _is_programs(module: str | None) -> bool:
    """Whether the module of that name is no library's. Searching libraries would take long."""
    module = str(module)
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    package = module.partition(".")[0]
    return not (is_own_module(module) or package in sys.stdlib_module_names or "-packages" in file)


@functools.lru_cache(1024)
def _names(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that it names."""
    inner = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return sum(inner, code.co_names)
