"""The Weibull distribution."""

from __future__ import annotations

from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.exponential import Exponential
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import AffineTransform, PowerTransform, Transform
from plait.distributions.utils import _times, broadcast_all, euler_constant

__all__ = ["Weibull"]


class Weibull(TransformedDistribution):
    """A lifetime with the cdf 1 - exp(-(x / scale)^concentration)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support: Any = constraints.positive
    _batched = ("base_dist", "scale", "concentration", "concentration_reciprocal")

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        self.concentration_reciprocal = 1 / self.concentration
        waiting = Exponential(plait.ones_like(self.scale), validate_args=False)
        chain: list[Transform] = [
            PowerTransform(self.concentration_reciprocal),
            AffineTransform(0, self.scale),
        ]
        super().__init__(waiting, chain, validate_args)

    def _moment(self, n: int) -> Tensor:
        return self.scale**n * (1 + n * self.concentration_reciprocal).lgamma().exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - self.concentration_reciprocal).pow(self.concentration_reciprocal)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def log_prob(self, value: Tensor) -> Tensor:
        k, z = self.concentration, self._checked(value) / self.scale
        return (k / self.scale).log() + _times(k - 1, z.log()) - z.pow(k)

    def entropy(self) -> Tensor:
        power = self.concentration_reciprocal
        return 1 + (1 - power) * euler_constant + (power * self.scale).log()
