"""Transforms that are made of others, or of a function."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from plait.vision import transforms as v1
from plait.vision.transforms._base import permutation
from plait.vision.transforms._compose import check_steps, check_weights, choose, listed
from plait.vision.transforms.v2._transform import Params, Sometimes, Transform, as_sample
from plait.vision.transforms.v2.functional._dispatch import Function

__all__ = ["Compose", "Identity", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]


def _in_turn(steps: Iterable[Function], inputs: tuple[Any, ...]) -> Any:
    """Each step gets as many arguments as the first did."""
    sample = as_sample(inputs)
    for step in steps:
        sample = step(*sample) if len(inputs) > 1 else step(sample)
    return sample


class _Several(Transform):
    def __init__(self, transforms: Sequence[Function]) -> None:
        super().__init__()
        check_steps(self, transforms)
        if not transforms:
            raise ValueError(f"{type(self).__name__}: expected transforms, but got none")
        self.transforms = transforms

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n{listed(self.transforms)})"


class Compose(_Several):
    """Applies the transforms in turn."""

    def forward(self, *inputs: Any) -> Any:
        return _in_turn(self.transforms, inputs)


class RandomOrder(_Several):
    """Applies all of the transforms, in a random order."""

    def forward(self, *inputs: Any) -> Any:
        return _in_turn((self.transforms[i] for i in permutation(len(self.transforms))), inputs)


class RandomChoice(_Several):
    """Applies one of the transforms. `p` gives their relative weights."""

    def __init__(self, transforms: Sequence[Function], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        check_weights(p, len(transforms))
        self.p = p

    def forward(self, *inputs: Any) -> Any:
        return choose(self.transforms, self.p)(*inputs)


class RandomApply(Sometimes, v1.RandomApply):
    """With probability `p` applies all of the transforms, and otherwise none."""

    def forward(self, *inputs: Any) -> Any:
        return _in_turn(self.transforms if self._plait_acts() else (), inputs)


class Identity(Transform):
    """Changes nothing."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt


class Lambda(Transform):
    """Applies a function to the leaves of these `types`, or of any type."""

    _transformed_types = (object,)

    def __init__(self, lambd: Function, *types: type) -> None:
        super().__init__()
        if not callable(lambd):
            raise TypeError(f"Lambda: expected a function, but got {type(lambd).__name__}")
        self.lambd, self.types = lambd, types or (object,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self.lambd(inpt) if isinstance(inpt, self.types) else inpt
