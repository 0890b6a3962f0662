"""What the layers' constructors share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import plait

Sizes = int | Sequence[int]
Device = plait.device | str | None
DType = plait.dtype | None


def per_dimension(value: Sizes, dimensions: int) -> tuple[int, ...]:
    """Repeats one number for every dimension."""
    return tuple(value) if isinstance(value, Iterable) else (value,) * dimensions


def settings(module: object, *names: str) -> str:
    """Gives "name=value, ..." for these attributes."""
    return ", ".join(f"{name}={getattr(module, name)}" for name in names)
