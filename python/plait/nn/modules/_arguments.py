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
        number = operator.index(value)
    except TypeError:
        raise TypeError(
            f"{type(module).__name__}: expected an integer for {name}, but got {value!r}"
        ) from None
    if number.bit_length() > 63:
        raise ValueError(f"{type(module).__name__}: expected {name} to fit int64, but got {number}")
    return int(number)


def check_integers(module: object, **values: Any) -> list[int]:
    """`check_integer` for each of these arguments."""
    return [check_integer(module, name, value) for name, value in values.items()]


def check_number(module: object, name: str, value: Any) -> float:
    """The value as a float, or an error that names the layer and its argument."""
    if not hasattr(value, "__float__"):
        raise TypeError(f"{type(module).__name__}: expected a number for {name}, but got {value!r}")
    return float(value)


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
