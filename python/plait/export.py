"""`Dim`, which names a dynamic dimension for `plait.trace` and `plait.onnx.export`."""

from __future__ import annotations

import copy
import enum
import operator
from typing import ClassVar

__all__ = ["Dim", "dims"]


class _Hint(enum.Enum):
    STATIC = enum.auto()
    DYNAMIC = enum.auto()


class Dim:
    """A size that may change from run to run. All dimensions with one name have the same size.

    `8 * dim` is a multiple of it, and `dim + 1` one more. `Dim.DYNAMIC` and `Dim.AUTO` stand for a
    dimension that is like no other, and `Dim.STATIC` for one that does not change.
    """

    AUTO: ClassVar[_Hint] = _Hint.DYNAMIC
    DYNAMIC: ClassVar[_Hint] = _Hint.DYNAMIC
    STATIC: ClassVar[_Hint] = _Hint.STATIC

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"Dim: expected a name, but got {name!r}")
        self._name = name
        self._min = 0 if min is None else operator.index(min)
        self._max = None if max is None else operator.index(max)
        self._scale, self._shift = 1, 0
        if self._min < 0 or (self._max is not None and self._max <= self._min):
            raise ValueError(f"Dim: expected 0 <= min < max, but got {min} and {max}")

    def _times_plus(self, factor: int, term: int) -> Dim:
        if not isinstance(factor, int) or not isinstance(term, int) or factor < 1:
            raise TypeError(f"Dim: expected only positive multiples of {self}, plus an integer")
        derived = copy.copy(self)
        derived._scale, derived._shift = self._scale * factor, self._shift * factor + term
        return derived

    def __mul__(self, factor: int) -> Dim:
        return self._times_plus(factor, 0)

    def __add__(self, term: int) -> Dim:
        return self._times_plus(1, term)

    def __sub__(self, term: int) -> Dim:
        return self._times_plus(1, -term)

    __rmul__ = __mul__
    __radd__ = __add__

    def __repr__(self) -> str:
        scale = "" if self._scale == 1 else f"{self._scale}*"
        return f"{scale}{self._name}{self._shift:+}".removesuffix("+0")


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)
