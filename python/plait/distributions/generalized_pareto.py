"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _open_uniform, _times, _where_defined, broadcast_all

__all__ = ["GeneralizedPareto"]


def _over(function: Callable[[Tensor], Tensor], curvature: float, k: Tensor, z: Tensor) -> Tensor:
    """function(k z) / k for a function that starts as t + curvature t^2, also where k is 0."""
    is_clear = k.abs() > 1e-8
    return _where_defined(
        is_clear, lambda k: function(k * z) / k, k, 1e-8, z * (1 + curvature * _times(k, z))
    )


class GeneralizedPareto(Distribution):
    """The excesses over a high threshold `loc`.

    The tail is a power law for a positive `concentration`, exponential for 0, and otherwise ends.
    """

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _batched = ("loc", "scale", "concentration")

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        k = self.concentration
        return constraints.interval(
            self.loc, plait.where(k < 0, self.loc - self.scale / k, math.inf)
        )

    @property
    def mean(self) -> Tensor:
        k = self.concentration
        return _where_defined(k < 1, lambda k: self.loc + self.scale / (1 - k), k, 0, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        k = self.concentration
        return _where_defined(
            k < 0.5, lambda k: (self.scale / (1 - k)).square() / (1 - 2 * k), k, 0, math.nan
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = _open_uniform(self._extended_shape(sample_shape), self.loc)
        return self.icdf(uniform).to(self.loc.dtype)

    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 - cdf(value))."""
        return -_over(
            plait.log1p, -0.5, self.concentration, (self._checked(value) - self.loc) / self.scale
        )

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf(value))."""
        return self.cdf(value).log()

    def log_prob(self, value: Tensor) -> Tensor:
        return _times(1 + self.concentration, self.log_survival_function(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _over(
            plait.expm1, 0.5, self.concentration, -plait.log1p(-value)
        )

    def entropy(self) -> Tensor:
        return 1 + self.concentration + self.scale.log()
