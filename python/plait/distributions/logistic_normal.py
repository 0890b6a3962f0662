"""The logistic-normal distribution."""

from __future__ import annotations

from typing import Any

from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.independent import Independent
from plait.distributions.normal import Normal
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import StickBreakingTransform

__all__ = ["LogisticNormal"]


class LogisticNormal(TransformedDistribution):
    """Shares of 1 that `StickBreakingTransform` makes of a `Normal(loc, scale)`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support: Any = constraints.simplex
    has_rsample = True
    base_dist: Independent[Normal]

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        normal = Normal(loc, scale, validate_args=False)
        super().__init__(
            normal.expand(normal.batch_shape or (1,)), StickBreakingTransform(), validate_args
        )

    @property
    def loc(self) -> Tensor:
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.base_dist.scale
