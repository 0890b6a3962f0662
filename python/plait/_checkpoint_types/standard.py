"""The types of Python's standard library, and tensors."""

import argparse
import enum
import functools
import pathlib
import random
import types
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from plait._C import Tensor
from plait.nn.parameter import Buffer, Parameter, is_lazy

_T = TypeVar("_T")


class Parts(NamedTuple):
    """`name` is empty where the plain value says it all."""

    name: str
    value: Any
    details: Any = None


Maker = Callable[[Any, Any], Any]

DATA_ONLY = "checkpoints hold data only, never pickled objects"
#: What a defaultdict may make.
FACTORIES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (bool, int, float, str, list, tuple, set, dict, OrderedDict, Counter)
}
_PLAIN: dict[type, Callable[[Any], Any]] = {
    int: int.__int__,
    float: float.__float__,
    str: str.__str__,
    bytes: bytes,
    list: list,
    tuple: tuple,
    OrderedDict: OrderedDict,
    Counter: Counter,
    dict: dict,
    set: set,
    frozenset: frozenset,
}


def checked(value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} should")
    return value


def _is_reserved(name: object, kind: type) -> bool:
    return not isinstance(name, str) or name.startswith("__") or hasattr(kind, name)


def with_attributes(target: _T, attributes: object) -> _T:
    """Sets data on an object, but hides none of its methods."""
    for name, value in ({} if attributes is None else checked(attributes, dict)).items():
        if _is_reserved(name, type(target)):
            raise ValueError(f"it sets the attribute {name!r:.100} of a {type(target).__name__}")
        vars(target)[name] = value
    return target


def seeded_random(state: Any) -> random.Random:
    generator = random.Random(0)
    generator.setstate(state)
    return generator


def _is_plain_key(key: object) -> bool:
    return type(key) is str or (type(key) is int and -(2**63) <= key < 2**63)


def _mapping(name: str, entries: dict[Any, Any], details: object = None) -> Parts:
    if not all(map(_is_plain_key, entries)):
        return Parts(name, list(entries.items()), details)
    says_all = details is None and name in ("dict", "OrderedDict")
    return Parts("" if says_all else name, entries, details)


def _defaultdict(entries: defaultdict[Any, Any]) -> Parts:
    for name, factory in FACTORIES.items():
        if entries.default_factory is factory:
            return _mapping("defaultdict", entries, name)
    return _mapping("dict", entries)


def _members(members: set[Any] | frozenset[Any]) -> list[Any]:
    """Hashes of strings differ from run to run, and a file should not."""
    return sorted(members) if all(type(x) is str for x in members) else list(members)


def _tensor(tensor: Tensor) -> Parts | str:
    if is_lazy(tensor):
        return "it has no values before its lazy layer's first input"
    attributes = vars(tensor) or None
    if isinstance(tensor, Parameter | Buffer):
        return Parts("Parameter" if isinstance(tensor, Parameter) else "Buffer", tensor, attributes)
    return Parts("Tensor" if attributes else "", tensor, attributes)


_SPLITTERS: dict[type, Callable[[Any], Parts]] = {
    dict: lambda x: _mapping("dict", x),
    OrderedDict: lambda x: _mapping("OrderedDict", x, vars(x) or None),
    Counter: lambda x: _mapping("Counter", x),
    defaultdict: _defaultdict,
    argparse.Namespace: lambda x: _mapping("Namespace", vars(x)),
    types.SimpleNamespace: lambda x: _mapping("SimpleNamespace", vars(x)),
    set: lambda x: Parts("set", _members(x)),
    frozenset: lambda x: Parts("frozenset", _members(x)),
    deque: lambda x: Parts("deque", list(x), x.maxlen),
    int: lambda x: Parts("", x) if _is_plain_key(x) else Parts("int", hex(x)),
    complex: lambda x: Parts("complex", (x.real, x.imag)),
    range: lambda x: Parts("range", (x.start, x.stop, x.step)),
    slice: lambda x: Parts("slice", (x.start, x.stop, x.step)),
    bytearray: lambda x: Parts("bytearray", bytes(x)),
    pathlib.PosixPath: lambda x: Parts("Path", str(x)),
    pathlib.PurePosixPath: lambda x: Parts("PurePosixPath", str(x)),
    pathlib.PureWindowsPath: lambda x: Parts("PureWindowsPath", str(x)),
    random.Random: lambda x: Parts("Random", x.getstate()),
}


def _own_attributes(obj: Any) -> list[str]:
    """Those that its items do not repeat, as they do in a dict with attribute access."""
    # An object's default state has both its `__dict__` and its slots.
    state: Any = object.__getstate__(obj)
    tables = state if isinstance(state, tuple) else (state,)
    return [
        name
        for table in tables
        for name, value in (table or {}).items()
        if not (isinstance(obj, dict) and name in obj and obj[name] is value)
    ]


def take_apart(obj: Any) -> Parts | str:
    """The parts, or the reason why there are none."""
    if isinstance(obj, Tensor) or type(obj) is OrderedDict:
        base_type = Tensor if isinstance(obj, Tensor) else OrderedDict
        if hiding := [name for name in vars(obj) if _is_reserved(name, base_type)]:
            return f"its attributes {hiding} hide its methods"
    if isinstance(obj, Tensor):
        return _tensor(obj)
    if type(obj) in _SPLITTERS:
        return _SPLITTERS[type(obj)](obj)
    if isinstance(obj, enum.Enum):
        # A member of an IntEnum or a StrEnum equals its value, and any other does not.
        return Parts("", obj.value) if obj == obj.value else "save its value instead"
    base = next((kind for kind in _PLAIN if isinstance(obj, kind)), None)
    if base is None:
        return "save its state_dict() instead" if hasattr(obj, "state_dict") else DATA_ONLY
    if lost := _own_attributes(obj):
        return f"its attributes {lost} would be lost, so convert it to {base.__name__} first"
    if base is tuple and hasattr(obj, "_fields"):
        return Parts("namedtuple", tuple(obj), (type(obj).__name__, *obj._fields))
    plain = _PLAIN[base](obj)
    return _SPLITTERS[base](plain) if base in _SPLITTERS else Parts("", plain)


def _entries(value: Any) -> dict[Any, Any]:
    """From a dict, or from a list of pairs."""
    return value if isinstance(value, dict) else dict(checked(x, tuple) for x in _items(value))


def _items(value: Any) -> list[Any]:
    return checked(value, list)


def _namespace(kind: type[_T], fields: dict[str, Any]) -> _T:
    made = kind()
    vars(made).update({checked(name, str): value for name, value in fields.items()})
    return made


@functools.lru_cache(256)
def _named_tuple_type(name: str, *fields: str) -> Any:
    def reduce(self: tuple[Any, ...]) -> tuple[Any, ...]:
        """Pickle could not find the class by its name."""
        return _named_tuple, (tuple(self), (name, *fields))

    base = namedtuple(name, fields, rename=True)  # type: ignore[misc]
    return type(name, (base,), {"__slots__": (), "__reduce__": reduce})


def _named_tuple(items: Any, names: Any) -> Any:
    kind = _named_tuple_type(*(checked(name, str) for name in checked(names, tuple)))
    return kind._make(checked(items, tuple))


MAKERS: dict[str, Maker] = {
    "Tensor": lambda x, attributes: with_attributes(checked(x, Tensor), attributes),
    "Parameter": lambda x, attributes: with_attributes(Parameter(x, x.requires_grad), attributes),
    "Buffer": lambda x, attributes: with_attributes(Buffer(x), attributes),
    "dict": lambda x, _: _entries(x),
    "OrderedDict": lambda x, attributes: with_attributes(OrderedDict(_entries(x)), attributes),
    "Counter": lambda x, _: Counter(_entries(x)),
    "defaultdict": lambda x, factory: defaultdict(FACTORIES[factory], _entries(x)),
    "Namespace": lambda x, _: _namespace(argparse.Namespace, _entries(x)),
    "SimpleNamespace": lambda x, _: _namespace(types.SimpleNamespace, _entries(x)),
    "namedtuple": _named_tuple,
    "set": lambda x, _: set(_items(x)),
    "frozenset": lambda x, _: frozenset(_items(x)),
    "deque": lambda x, longest: deque(_items(x), longest),
    "int": lambda x, _: int(x, 16),
    "complex": lambda x, _: complex(*(checked(part, float) for part in checked(x, tuple))),
    "range": lambda x, _: range(*(checked(part, int) for part in checked(x, tuple))),
    "slice": lambda x, _: slice(*checked(x, tuple)),
    "bytearray": lambda x, _: bytearray(checked(x, bytes)),
    "Path": lambda x, _: pathlib.Path(x),
    "PurePosixPath": lambda x, _: pathlib.PurePosixPath(x),
    "PureWindowsPath": lambda x, _: pathlib.PureWindowsPath(x),
    "Random": lambda x, _: seeded_random(checked(x, tuple)),
}
