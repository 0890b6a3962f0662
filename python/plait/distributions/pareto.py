"""The Pareto distribution."""

from __future__ import annotations

import math
from typing import Any

from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.exponential import Exponential
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import AffineTransform, ExpTransform
from plait.distributions.utils import _where_defined, broadcast_all

__all__ = ["Pareto"]


class Pareto(TransformedDistribution):
    """From `scale` on, a share of (scale / x)^alpha lies beyond x."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    _batched = ("base_dist", "scale", "alpha")

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        exponent = Exponential(self.alpha, validate_args=False)
        super().__init__(exponent, [ExpTransform(), AffineTransform(0, self.scale)], validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return _where_defined(
            self.alpha > 1, lambda a: self.scale * a / (a - 1), self.alpha, 2, math.inf
        )

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        def finite(a: Tensor) -> Tensor:
            return (self.scale / (a - 1)).square() * a / (a - 2)

        return _where_defined(self.alpha > 2, finite, self.alpha, 3, math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return super().cdf(self._checked(value))

    def entropy(self) -> Tensor:
        return 1 + 1 / self.alpha + (self.scale / self.alpha).log()
