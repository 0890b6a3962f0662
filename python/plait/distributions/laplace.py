"""The Laplace distribution."""

from __future__ import annotations

import math

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions._location_scale import _LocationScale

__all__ = ["Laplace"]


class Laplace(_LocationScale):
    """Its density is exp(-|x - loc| / scale) / (2 scale)."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def log_prob(self, value: Tensor) -> Tensor:
        return _C._laplace_log_prob(self._checked(value), self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standardized(value)
        is_left = z < 0
        tail = plait.where(is_left, z, -z).exp() / 2
        return plait.where(is_left, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        is_left = value < 0.5
        depth = (2 * plait.where(is_left, value, 1 - value)).log()
        return self._placed(plait.where(is_left, depth, -depth))

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(2 * math.e)
