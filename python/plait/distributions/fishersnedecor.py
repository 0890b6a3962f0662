"""The F distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _log_beta, _where_defined, broadcast_all

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared values, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    _batched = ("df1", "df2")

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return _where_defined(self.df2 > 2, lambda n: n / (n - 2), self.df2, 3, math.nan)

    @property
    def mode(self) -> Tensor:
        return plait.where(self.df1 > 2, (1 - 2 / self.df1) / (1 + 2 / self.df2), math.nan)

    @property
    def variance(self) -> Tensor:
        def finite(n: Tensor) -> Tensor:
            return 2 * (n / (n - 2)).square() * (self.df1 + n - 2) / (self.df1 * (n - 4))

        return _where_defined(self.df2 > 4, finite, self.df2, 5, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        above, below = (
            _C._standard_gamma((df / 2).expand(shape)) / df for df in (self.df1, self.df2)
        )
        limits = plait.finfo(above.dtype)
        return (above / below).clamp(limits.tiny, limits.max)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.df1 / 2, self.df2 / 2
        odds = self._checked(value) * (a / b)
        return a * odds.log() - (a + b) * odds.log1p() - plait.log(value) - _log_beta(a, b)
