"""The Gumbel distribution."""

from __future__ import annotations

import math
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.exponential import Exponential
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import AffineTransform, ExpTransform
from plait.distributions.utils import broadcast_all, euler_constant

__all__ = ["Gumbel"]


class Gumbel(TransformedDistribution):
    """The limit of maxima, with the cdf exp(-exp((loc - x) / scale))."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support: Any = constraints.real
    _batched = ("base_dist", "loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        waiting = Exponential(plait.ones_like(self.loc), validate_args=False)
        super().__init__(
            waiting, [ExpTransform().inv, AffineTransform(self.loc, -self.scale)], validate_args
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return math.pi / math.sqrt(6) * self.scale

    @property
    def variance(self) -> Tensor:
        return math.pi**2 / 6 * self.scale.square()

    def log_prob(self, value: Tensor) -> Tensor:
        below = (self.loc - self._checked(value)) / self.scale
        return below - below.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return plait.exp(-plait.exp((self.loc - self._checked(value)) / self.scale))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(-value.log())

    def entropy(self) -> Tensor:
        return self.scale.log() + (euler_constant + 1)
