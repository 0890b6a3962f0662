"""The part of distributions of the size of a symmetric value."""

from __future__ import annotations

import math
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._location_scale import _LocationScale
from plait.distributions.transformed_distribution import TransformedDistribution


class _Folded(TransformedDistribution):
    """The absolute value of a distribution around 0."""

    arg_constraints = {"scale": constraints.positive}
    support: Any = constraints.nonnegative
    has_rsample = True
    base_dist: _LocationScale

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mode(self) -> Tensor:
        return plait.zeros_like(self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        return plait.where(value < 0, -math.inf, self.base_dist.log_prob(value) + math.log(2))

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + value) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
