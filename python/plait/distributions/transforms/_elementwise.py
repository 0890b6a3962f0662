"""Transforms of single numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.transforms._base import Transform
from plait.distributions.utils import (
    _inside_unit_interval,
    _softplus,
    _sum_rightmost,
    _times,
    broadcast_all,
)
from plait.nn import functional as F


def _log_tanh_slope(x: Tensor) -> Tensor:
    """log(1 - tanh(x)^2), which stays finite where tanh rounds to 1."""
    return F.logsigmoid(2 * x) + F.logsigmoid(-2 * x) + math.log(4)


class _Rising(Transform):
    bijective = True
    sign = 1
    domain = constraints.real
    _settings = ()


class ExpTransform(_Rising):
    """y = exp(x)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Rising):
    """y = 1 / (1 + exp(-x)), kept strictly between 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    """y = log(1 + exp(x))."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return _softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-plait.expm1(-y)).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


class TanhTransform(_Rising):
    """y = tanh(x). It rounds to 1 early, so use `cache_size=1` to invert its results."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(Transform):
    """y = |x|, whose inverse gives the positive x."""

    domain = constraints.real
    codomain = constraints.positive
    _settings = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _WithParameters(Transform):
    """Its results broadcast with the tensors among its settings."""

    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        settings = (getattr(self, name) for name in self._settings or ())
        return plait.broadcast_shapes(shape, *(x.shape for x in settings if isinstance(x, Tensor)))

    inverse_shape = forward_shape


class PowerTransform(_WithParameters):
    """y = x ** exponent."""

    domain = codomain = constraints.positive
    _settings = ("exponent",)

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(self.exponent.reciprocal())

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.exponent.abs().log() + _times(self.exponent - 1, x.log())


class AffineTransform(_WithParameters):
    """y = loc + scale * x, on events of `event_dim` dimensions."""

    _settings = ("loc", "scale", "event_dim")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        reals = constraints.real
        self.domain = self.codomain = (
            constraints.independent(reals, event_dim) if event_dim else reals
        )

    @property
    def sign(self) -> Tensor | int:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else y.new_full((), self.scale)
        # One scale may serve several elements of an event, and counts for each.
        each = scale.abs().log().expand(plait.broadcast_shapes(scale.shape, x.shape))
        return _sum_rightmost(each, self.event_dim)


class CumulativeDistributionTransform(Transform):
    """y = distribution.cdf(x), with which copulas are built."""

    bijective = True
    sign = 1
    codomain = constraints.unit_interval

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    @property
    def domain(self) -> Any:
        return self.distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
