"""What the layers' constructors share."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import plait

Sizes = int | Sequence[int]
Device = plait.device | str | None
DType = plait.dtype | None


def per_dimension(value: Sizes, dimensions: int) -> tuple[int, ...]:
    """Repeats one number for every dimension."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * dimensions


def check_integer(module: object, name: str, value: Any) -> int:
    """The value as an int, or an error that names the layer and its argument."""
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(
            f"{type(module).__name__}: expected an integer for {name}, but got {value!r}"
        ) from None


def check_sizes(module: object, name: str, *sizes: Any) -> None:
    """Refuses what cannot be the size of a parameter."""
    for size in sizes:
        if check_integer(module, name, size) < 0:
            raise RuntimeError(
                f"{type(module).__name__}: expected a non-negative {name}, but got {size}"
            )


def settings(module: object, *names: str) -> str:
    """Gives "name=value, ..." for these attributes."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)
