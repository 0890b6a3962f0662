"""The half-Cauchy distribution."""

from __future__ import annotations

import math

import plait
from plait._C import Tensor
from plait.distributions._folded import _Folded
from plait.distributions.cauchy import Cauchy
from plait.distributions.transforms import AbsTransform

__all__ = ["HalfCauchy"]


class HalfCauchy(_Folded):
    """The absolute value of a `Cauchy(0, scale)`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return plait.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return self.mean
