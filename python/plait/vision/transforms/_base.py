"""What the transform classes share: printing, checks of their settings, and random draws."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import plait
from plait import _vision, nn
from plait.vision.transforms.functional._image import Img, as_interpolation, pair

Range = Sequence[float]


def describe(attributes: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value.value if isinstance(value, enum.Enum) else value}"
        for name, value in attributes.items()
        if not name.startswith("_")
    )


class Transform(nn.Module):
    """A module, so that it fits into `nn.Sequential`. It prints its public attributes."""

    _plait_interpolation = staticmethod(as_interpolation)

    def extra_repr(self) -> str:
        hidden = {"training", *self._modules}
        return describe({name: value for name, value in vars(self).items() if name not in hidden})


class Sometimes(Transform):
    """Changes an image with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = as_probability(self, p)

    def forward(self, img: Img) -> Img:
        return self._plait_change(img) if _vision.draw_chance(self.p) else img

    def _plait_change(self, img: Img) -> Img:
        raise NotImplementedError


def as_probability(owner: object, p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"{type(owner).__name__}: expected p from 0 to 1, but got {p}")
    return p


def as_range(
    owner: object, name: str, value: Any, least: float = -math.inf, most: float = math.inf
) -> tuple[float, float]:
    """Checks a setting of the form (min, max)."""
    op = type(owner).__name__
    if not isinstance(value, Sequence):
        raise TypeError(f"{op}: expected {name} to be (min, max), but got {value!r}")
    low, high = pair(op, name, value)
    if len(value) != 2 or not least <= low <= high <= most:
        limits = "" if math.isinf(least) else f"{least} <= "
        limits += "min <= max" + ("" if math.isinf(most) else f" <= {most}")
        raise ValueError(f"{op}: expected {name} to be (min, max) with {limits}, but got {value!r}")
    return low, high


def as_angles(owner: object, name: str, degrees: Any) -> list[float]:
    """[min, max], where one number d stands for [-d, d]."""
    if isinstance(degrees, Real):
        degrees = -float(degrees), degrees
    return [float(limit) for limit in as_range(owner, name, degrees)]


def uniform(low: float, high: float) -> float:
    return low + (high - low) * _vision.draw_uniform()


def below(count: int) -> int:
    """One of 0 to `count` - 1."""
    return _vision.draw_below(count)


def permutation(count: int) -> list[int]:
    order: list[int] = plait.randperm(count, device="cpu").tolist()
    return order
