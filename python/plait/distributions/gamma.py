"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.utils import broadcast_all

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """Its density goes as x^(concentration - 1) exp(-rate x)."""

    arg_constraints: Any = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _mean_carrier_measure = 0
    _batched = ("concentration", "rate")

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.concentration.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp_min(0) / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        sample = (
            _C._standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
            / self.rate
        )
        return sample.clamp_min(plait.finfo(sample.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        return _C._gamma_log_prob(self._checked(value), self.concentration, self.rate)

    def cdf(self, value: Tensor) -> Tensor:
        return plait.igamma(self.concentration, self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + shape.lgamma() - (shape - 1) * shape.digamma() - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        shape, rate = natural_params[0] + 1, -natural_params[1]
        return shape.lgamma() - shape * rate.log()
