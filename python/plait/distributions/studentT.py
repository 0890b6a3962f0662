"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _standard_normal, _where_defined, broadcast_all

__all__ = ["StudentT"]


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, shifted and stretched."""

    arg_constraints = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True
    _batched = ("df", "loc", "scale")

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return plait.where(self.df > 1, self.loc, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        finite = (
            _where_defined(self.df > 2, lambda df: df / (df - 2), self.df, 3, 1)
            * self.scale.square()
        )
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, half = self._extended_shape(sample_shape), self.df / 2
        spread = half.sqrt() * _C._standard_gamma(half.expand(shape)).rsqrt()
        return self.loc + self.scale * spread * _standard_normal(shape, half.dtype, half.device)

    def log_prob(self, value: Tensor) -> Tensor:
        return _C._student_t_log_prob(self._checked(value), self.df, self.loc, self.scale)

    def entropy(self) -> Tensor:
        half = self.df / 2
        width = (
            self.scale.log() + (self.df * math.pi).log() / 2 + half.lgamma() - (half + 0.5).lgamma()
        )
        return width + (half + 0.5) * ((half + 0.5).digamma() - half.digamma())
