"""The inverse gamma distribution."""

from __future__ import annotations

import math
from typing import Any

from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.gamma import Gamma
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import PowerTransform
from plait.distributions.utils import _where_defined

__all__ = ["InverseGamma"]


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma(concentration, rate)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support: Any = constraints.positive
    has_rsample = True
    base_dist: Gamma

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        gamma = Gamma(concentration, rate, validate_args=False)
        super().__init__(gamma, PowerTransform(gamma.rate.new_full((), -1)), validate_args)

    @property
    def concentration(self) -> Tensor:
        return self.base_dist.concentration

    @property
    def rate(self) -> Tensor:
        return self.base_dist.rate

    @property
    def mean(self) -> Tensor:
        shape = self.concentration
        return _where_defined(shape > 1, lambda a: self.rate / (a - 1), shape, 2, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        shape = self.concentration
        return _where_defined(
            shape > 2, lambda a: (self.rate / (a - 1)).square() / (a - 2), shape, 3, math.inf
        )

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())
