"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import broadcast_all

__all__ = ["VonMises"]


class VonMises(Distribution):
    """A distribution of angles, whose density goes as exp(concentration cos(x - loc)).

    Samples lie between -pi and pi. The mean and the variance are the circular ones.
    """

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = ("loc", "concentration")

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 1 - plait.special.i1e(self.concentration) / plait.special.i0e(self.concentration)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        offset = _C._standard_von_mises(
            self.concentration.expand(self._extended_shape(sample_shape))
        )
        angle = self.loc.detach() + offset
        return angle - 2 * math.pi * (angle / (2 * math.pi)).round()

    def log_prob(self, value: Tensor) -> Tensor:
        # 1 - cos(x) as a square, which keeps its digits at a high concentration.
        drop = 2 * plait.sin((self._checked(value) - self.loc) / 2).square()
        return (
            -self.concentration * drop - (2 * math.pi * plait.special.i0e(self.concentration)).log()
        )
