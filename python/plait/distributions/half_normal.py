"""The half-normal distribution."""

from __future__ import annotations

import math

from plait._C import Tensor
from plait.distributions._folded import _Folded
from plait.distributions.normal import Normal
from plait.distributions.transforms import AbsTransform

__all__ = ["HalfNormal"]


class HalfNormal(_Folded):
    """The absolute value of a `Normal(0, scale)`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return math.sqrt(2 / math.pi) * self.scale

    @property
    def variance(self) -> Tensor:
        return (1 - 2 / math.pi) * self.scale.square()
