"""The Kumaraswamy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import AffineTransform, PowerTransform, Transform
from plait.distributions.uniform import Uniform
from plait.distributions.utils import (
    _inside_unit_interval,
    _log_beta,
    _open_uniform,
    _times,
    broadcast_all,
    euler_constant,
)

__all__ = ["Kumaraswamy"]


class Kumaraswamy(TransformedDistribution):
    """A relative of `Beta` with the cdf 1 - (1 - x^concentration1)^concentration0."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support: Any = constraints.unit_interval
    has_rsample = True
    _batched = ("base_dist", "concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = a, b = broadcast_all(
            concentration1, concentration0
        )
        chain: list[Transform] = [
            PowerTransform(1 / b),
            AffineTransform(1, -1),
            PowerTransform(1 / a),
        ]
        super().__init__(Uniform(plait.zeros_like(a), 1, validate_args=False), chain, validate_args)

    def _moment(self, n: int) -> Tensor:
        return (
            self.concentration0 * _log_beta(1 + n / self.concentration1, self.concentration0).exp()
        )

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return plait.where((a >= 1) & (b >= 1), ((a - 1) / (a * b - 1)).pow(1 / a), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with plait.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # The chain of transforms would round many samples to 0 or 1, where they have no density.
        a = self.concentration1
        sample = self.icdf(_open_uniform(self._extended_shape(sample_shape), a))
        return _inside_unit_interval(sample.to(a.dtype))

    def log_prob(self, value: Tensor) -> Tensor:
        a, b, log_x = self.concentration1, self.concentration0, self._checked(value).log()
        return (a * b).log() + _times(a - 1, log_x) + _times(b - 1, (-plait.expm1(a * log_x)).log())

    def icdf(self, value: Tensor) -> Tensor:
        return (-plait.expm1(plait.log1p(-value) / self.concentration0)).pow(
            1 / self.concentration1
        )

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + euler_constant
        return (a - 1) / a * harmonic + (b - 1) / b - (a * b).log()
