"""Splits nested arguments and results into their tensors and a hashable record of the rest."""

from __future__ import annotations

import sys
import types
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

from plait import _C
from plait._C import Tensor
from plait._size import Size

MAX_DEPTH = 100

# A spec is one of these kinds, a type, and then:
TENSOR = 0  # nothing
VALUE = 1  # what it compares by, and the value
OBJECT = 2  # an `Identity`
SEQUENCE = 3  # the items' specs
MAPPING = 4  # the keys, and the values' specs
RECORD = 5  # a dataclass's attribute names, and their specs

Spec = tuple[Any, ...]

_PLAIN: set[type] = {type(None), type(...), bool, int, str, bytes, range, frozenset, Size}
_PLAIN |= {_C.device, _C.dtype, _C.memory_format}


class Unsupported(Exception):
    """Its message completes "the function ..."."""


class Identity:
    """Equal only for the same object, which it keeps alive."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        value = self.value
        return hash(value) if type(value) is types.MethodType else id(value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Identity):
            return False
        # Each use of `model.forward` makes a new method object.
        is_method = type(self.value) is types.MethodType
        return self.value is other.value or (is_method and self.value == other.value)


class _Along:
    """A value that a spec carries, but does not compare by."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True


class Split:
    """Stands in a spec for a split tensor, as a named tuple of this rank's tile and its place."""

    _fields = ("tile", "lineage", "tiling")

    @staticmethod
    def _make(items: list[Any]) -> Tensor:
        return _C._put_together(*items)


def is_numpy(value: object, kind: str) -> bool:
    """Whether it is an instance of that class of NumPy's, which is not imported for this."""
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, getattr(numpy, kind))


def flatten(value: Any, tensors: list[Tensor], depth: int = 0) -> Spec:
    """Appends the tensors in `value` to `tensors`."""
    kind = type(value)
    if isinstance(value, Tensor):
        if _C._is_split(value):
            return _flatten_split(value, tensors)
        tensors.append(value)
        return (TENSOR, kind, _C._locality(value))
    if kind in _PLAIN:
        return (VALUE, kind, value, _Along(value))
    if depth == MAX_DEPTH:
        raise Unsupported(f"takes or returns containers nested over {MAX_DEPTH} deep")
    depth += 1
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return (SEQUENCE, kind, tuple([flatten(item, tensors, depth) for item in value]))
    if kind is dict or kind is OrderedDict:
        items = tuple([flatten(item, tensors, depth) for item in value.values()])
        return (MAPPING, kind, tuple(value), items)
    # The text tells -0.0 from 0.0, and takes NaN for itself.
    if kind is float or kind is complex or is_numpy(value, "generic"):
        return (VALUE, kind, repr(value), _Along(value))
    if kind is slice:
        return (SEQUENCE, kind, flatten([value.start, value.stop, value.step], tensors, depth)[2])
    if _is_record(value):
        names = tuple(getattr(value, "__dict__", kind.__dataclass_fields__))
        items = tuple([flatten(getattr(value, name), tensors, depth) for name in names])
        return (RECORD, kind, names, items)
    if is_numpy(value, "ndarray"):
        raise Unsupported("takes or returns a NumPy array, in place of a tensor")
    return (OBJECT, kind, Identity(value))


def _flatten_split(value: Tensor, tensors: list[Tensor]) -> Spec:
    parts = _C._take_apart(value)
    if parts is None:
        raise Unsupported("takes or returns a view of a split tensor that needs a clone()")
    tile, lineage, frame = parts
    items = flatten(tile, tensors), flatten(lineage, tensors)
    return (SEQUENCE, Split, (*items, (VALUE, type(frame), frame, _Along(frame))))


def _is_record(value: object) -> bool:
    """A dataclass that is only data. A module may be a dataclass too."""
    return hasattr(type(value), "__dataclass_fields__") and not (
        callable(value) or isinstance(value, dict)
    )


def rebuild(spec: Spec, tensors: Iterator[Tensor]) -> Any:
    """The inverse of `flatten`, with other tensors."""
    form, kind = spec[0], spec[1]
    if form == TENSOR:
        tensor = next(tensors)
        if spec[2]:
            _C._set_locality(tensor, spec[2])
        return tensor
    if form in (VALUE, OBJECT):
        return spec[-1].value
    items = [rebuild(item, tensors) for item in spec[-1]]
    if form == MAPPING:
        return kind(zip(spec[2], items, strict=True))
    if form == RECORD:
        record = object.__new__(kind)
        for name, item in zip(spec[2], items, strict=True):
            object.__setattr__(record, name, item)
        return record
    return kind(items) if kind is tuple or kind is list else _positional(kind, items)


def _positional(kind: Any, items: list[Any]) -> Any:
    return slice(*items) if kind is slice else kind._make(items)


def labels(spec: Spec) -> list[Any]:
    """What the items of a container go by."""
    if spec[0] != SEQUENCE:
        return list(spec[2])
    return list(getattr(spec[1], "_fields", range(len(spec[2]))))


def leaves(spec: Spec, path: str = "") -> Iterator[tuple[str, Spec]]:
    """The specs that are no containers, in the order of `flatten`, with their dotted paths."""
    if spec[0] < SEQUENCE:
        yield path, spec
        return
    for label, item in zip(labels(spec), spec[-1], strict=True):
        yield from leaves(item, f"{path}.{label}" if path else str(label))
