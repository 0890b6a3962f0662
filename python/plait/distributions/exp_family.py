"""The base class of exponential families."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A family with log p(x) = <t(x), theta> - F(theta) + k(x).

    A subclass that gives theta, F and the mean of k gets its entropy and its KL divergence from
    them, since the gradient of F is the mean of t.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    def _tangent_of_normalizer(self, at: Sequence[Tensor | float]) -> Tensor:
        """The plane that touches F at this distribution's theta, evaluated at another."""
        theta = self._natural_params
        value, pull_back = plait.func.vjp(self._log_normalizer, *theta)[:2]
        height: Tensor = value
        for own, other, mean in zip(theta, at, pull_back(plait.ones_like(value)), strict=True):
            height = height + _sum_rightmost((other - own) * mean, own.dim() - value.dim())
        return height

    def entropy(self) -> Tensor:
        carrier: Tensor | float = self._mean_carrier_measure
        return self._tangent_of_normalizer([0.0] * len(self._natural_params)) - carrier
