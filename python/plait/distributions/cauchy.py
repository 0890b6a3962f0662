"""The Cauchy distribution."""

from __future__ import annotations

import math

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions._location_scale import _LocationScale

__all__ = ["Cauchy"]


class Cauchy(_LocationScale):
    """The Cauchy distribution with median `loc`, and quartiles that lie `scale` from it."""

    @property
    def mean(self) -> Tensor:
        return plait.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        return plait.full_like(self.loc, math.inf)

    def log_prob(self, value: Tensor) -> Tensor:
        return _C._cauchy_log_prob(self._checked(value), self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + self._standardized(value).atan() / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self._placed(plait.tan((value - 0.5) * math.pi))

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
