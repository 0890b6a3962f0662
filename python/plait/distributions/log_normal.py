"""The log-normal distribution."""

from __future__ import annotations

from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.normal import Normal
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import ExpTransform

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of a `Normal(loc, scale)`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support: Any = constraints.positive
    has_rsample = True
    base_dist: Normal

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return plait.exp(self.loc + self.base_dist.variance / 2)

    @property
    def mode(self) -> Tensor:
        return plait.exp(self.loc - self.base_dist.variance)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() * self.base_dist.variance.expm1()

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()
