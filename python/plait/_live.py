"""The objects that count a training loop's steps, which `Join` must find without being told."""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

T = TypeVar("T")

# By id, since a subclass need not be hashable.
_objects: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def note(value: object) -> None:
    """Remembers it for as long as it lives."""
    _objects[id(value)] = value


def instances(kind: type[T]) -> list[T]:
    """Those of this class, in the order in which they were first noted."""
    return [value for value in list(_objects.values()) if isinstance(value, kind)]
