"""Transforms that are made of others."""

from __future__ import annotations

import bisect
import itertools
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from plait.vision.transforms._base import Sometimes, below, permutation, uniform

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

_Step = Callable[..., Any]


def _in_turn(steps: Iterable[_Step], img: Any) -> Any:
    for step in steps:
        img = step(img)
    return img


def check_steps(owner: object, steps: Iterable[_Step]) -> None:
    name = type(owner).__name__
    if not hasattr(steps, "__len__"):
        raise TypeError(f"{name}: expected a list of transforms, but got {type(steps).__name__}")
    for step in steps:
        if isinstance(step, type) and step.__module__.startswith(__package__):
            raise TypeError(
                f"{name}: expected a transform, but got the class {step.__name__}; "
                f"write {step.__name__}(...)"
            )


def check_weights(weights: Sequence[float] | None, count: int) -> None:
    if weights is not None and not (len(weights) == count and min(weights) >= 0 and any(weights)):
        raise ValueError(
            f"RandomChoice: expected {count} weights of 0 or more with a positive sum, but got "
            f"{weights}"
        )


def choose(steps: Sequence[_Step], weights: Sequence[float] | None) -> _Step:
    if weights is None:
        return steps[below(len(steps))]
    ends = list(itertools.accumulate(weights))
    return steps[bisect.bisect(ends[:-1], uniform(0, ends[-1]))]


def listed(steps: Iterable[_Step]) -> str:
    return "".join(textwrap.indent(f"{step}\n", "    ") for step in steps)


class _Several:
    def __init__(self, transforms: Sequence[_Step]) -> None:
        check_steps(self, transforms)
        self.transforms = transforms

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n{listed(self.transforms)})"


class Compose(_Several):
    """Applies the transforms in turn."""

    def __call__(self, img: Any) -> Any:
        return _in_turn(self.transforms, img)


class RandomOrder(_Several):
    """Applies all of the transforms, in a random order."""

    def __call__(self, img: Any) -> Any:
        return _in_turn((self.transforms[i] for i in permutation(len(self.transforms))), img)


class RandomChoice(_Several):
    """Applies one of the transforms. `p` gives their relative weights."""

    def __init__(self, transforms: Sequence[_Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        check_weights(p, len(transforms))
        self.p = p

    def __call__(self, *args: Any) -> Any:
        return choose(self.transforms, self.p)(*args)


class RandomApply(Sometimes):
    """With probability `p` applies all of the transforms, and otherwise none."""

    def __init__(self, transforms: Iterable[_Step], p: float = 0.5) -> None:
        super().__init__(p)
        check_steps(self, transforms)
        self.transforms = transforms

    def _plait_change(self, img: Any) -> Any:
        return _in_turn(self.transforms, img)


class Lambda:
    """A function as a transform."""

    def __init__(self, lambd: _Step) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, but got {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"
