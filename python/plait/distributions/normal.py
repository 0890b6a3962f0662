"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions._location_scale import _LocationScale
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.utils import _standard_normal

__all__ = ["Normal"]


class Normal(_LocationScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(
            self._extended_shape(sample_shape), self.loc.dtype, self.loc.device
        )
        return plait.addcmul(self.loc, self.scale, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        return _C._normal_log_prob(self._checked(value), self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return plait.special.ndtr(self._standardized(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._placed(plait.special.ndtri(value))

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(2 * math.pi * math.e) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        precision = self.variance.reciprocal()
        return self.loc * precision, precision / -2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        linear, quadratic = natural_params
        return (-math.pi / quadratic).log() / 2 - linear.square() / (4 * quadratic)
