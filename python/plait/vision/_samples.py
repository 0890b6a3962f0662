"""A folder's list of files, without a Python object for each."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Mapping, MutableSequence, Sequence
from typing import Any

from plait import _vision

Sample = tuple[str, int]


class Samples(MutableSequence[Sample]):
    """Acts as a list of (path, label), and turns into one when it is first changed.

    Reading a Python object writes its reference count, so each forked worker would end up with a
    copy of a real list.
    """

    def __init__(self, samples: Iterable[Sample] | _vision.PackedSamples = ()) -> None:
        self._items: Any = samples
        if not isinstance(samples, _vision.PackedSamples):
            self._items = _vision.PackedSamples()
            for path, label in samples:
                self._items.add(path, label)

    def labels(self) -> list[int]:
        """The label of each sample."""
        if isinstance(self._items, list):
            return [label for _, label in self._items]
        labels: list[int] = self._items.labels()
        return labels

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        items = self._items
        if isinstance(items, list):
            return items[index]
        if isinstance(index, slice):
            return [items.at(position) for position in range(len(items))[index]]
        position = operator.index(index)
        if not -len(items) <= position < len(items):
            raise IndexError(f"list index out of range: {position}, with {len(items)} samples")
        return items.at(position % len(items))

    def __setitem__(self, index: Any, value: Any) -> None:
        self._as_list()[index] = value

    def __delitem__(self, index: Any) -> None:
        del self._as_list()[index]

    def insert(self, index: int, value: Sample) -> None:
        self._as_list().insert(index, value)

    def sort(self, **options: Any) -> None:
        """As `list.sort`."""
        self._as_list().sort(**options)

    def copy(self) -> list[Sample]:
        """A real list."""
        return list(self)

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | Samples) else NotImplemented

    __hash__ = None  # type: ignore[assignment]

    def __add__(self, other: Iterable[Sample]) -> list[Sample]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Sample]) -> list[Sample]:
        return [*other, *self]

    def __mul__(self, times: int) -> list[Sample]:
        return list(self) * times

    __rmul__ = __mul__

    def __copy__(self) -> list[Sample]:
        return list(self)

    def __repr__(self) -> str:
        return repr(list(self))

    def _as_list(self) -> list[Any]:
        if not isinstance(self._items, list):
            self._items = self[:]
        items: list[Any] = self._items
        return items


def scan(
    root: str | os.PathLike[str], labels: Mapping[str, int], suffixes: Sequence[str] | None
) -> Samples:
    """The files of each class, in the order of the classes' names. No suffixes admit all files."""
    names = sorted(labels)
    samples = Samples(_vision.find_samples(root, names, [""] if suffixes is None else suffixes))
    if all(labels[name] == position for position, name in enumerate(names)):
        return samples
    return Samples((path, labels[names[position]]) for path, position in samples)
