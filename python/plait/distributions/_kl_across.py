"""KL divergences of scalar families, as -entropy(p) less the mean of log q under p.

Each q's log-density is linear in a few functions of x, such as log(x). So one formula for each q,
and the means of those functions for each p, give all pairs.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions._kl_registry import register_kl
from plait.distributions.bernoulli import Bernoulli
from plait.distributions.beta import Beta
from plait.distributions.binomial import Binomial
from plait.distributions.continuous_bernoulli import ContinuousBernoulli
from plait.distributions.distribution import Distribution
from plait.distributions.exponential import Exponential
from plait.distributions.gamma import Gamma
from plait.distributions.gumbel import Gumbel
from plait.distributions.laplace import Laplace
from plait.distributions.normal import Normal
from plait.distributions.pareto import Pareto
from plait.distributions.poisson import Poisson
from plait.distributions.uniform import Uniform
from plait.distributions.utils import _log_beta, euler_constant


def _mean_log(p: Any) -> Any:
    """Of log(x). It is NaN or infinite where p reaches below 0."""
    if isinstance(p, Gamma):
        return p.concentration.digamma() - p.rate.log()
    if isinstance(p, Exponential):
        return -euler_constant - p.rate.log()
    if isinstance(p, Beta):
        return p._dirichlet._mean_log[..., 0]
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (plait.xlogy(high, high) - plait.xlogy(low, low)) / (high - low) - 1


def _mean_log_complement(p: Beta | Uniform) -> Tensor:
    """Of log(1 - x)."""
    if isinstance(p, Beta):
        return p._dirichlet._mean_log[..., 1]
    return _mean_log_between(1 - p.high, 1 - p.low)


def _log_mean_decay(p: Any, scale: Tensor) -> Any:
    """The logarithm of the mean of exp(-x / scale)."""
    if isinstance(p, Normal):
        return (p.variance / (2 * scale) - p.loc) / scale
    if isinstance(p, Gumbel):
        return (1 + p.scale / scale).lgamma() - p.loc / scale
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return (plait.expm1(-width) / -width).log() - p.low / scale
    shape = p.concentration if isinstance(p, Gamma) else 1
    return -shape * plait.log1p(1 / (p.rate * scale))


def _mean_distance(p: Normal | Laplace, point: Tensor) -> Tensor:
    """Of |x - point|."""
    z = (p.loc - point) / p.scale
    if isinstance(p, Laplace):
        return p.scale * (z.abs() + (-z.abs()).exp())
    return p.scale * (z * (z / math.sqrt(2)).erf() + math.sqrt(2 / math.pi) * (z * z / -2).exp())


def _to_normal(p: Any, q: Normal) -> Any:
    return q.log_prob(q.loc) - (p.variance + (p.mean - q.loc).square()) / (2 * q.variance)


def _to_laplace(p: Any, q: Laplace) -> Any:
    return -_mean_distance(p, q.loc) / q.scale - (2 * q.scale).log()


def _to_gumbel(p: Any, q: Gumbel) -> Any:
    decay = (q.loc / q.scale + _log_mean_decay(p, q.scale)).exp()
    return (q.loc - p.mean) / q.scale - decay - q.scale.log()


def _to_exponential(p: Any, q: Exponential) -> Any:
    return q.rate.log() - q.rate * p.mean


def _to_gamma(p: Any, q: Gamma) -> Any:
    return (
        (q.concentration - 1) * _mean_log(p)
        - q.rate * p.mean
        - q._log_normalizer(*q._natural_params)
    )


def _to_pareto(p: Any, q: Pareto) -> Any:
    return q.alpha.log() + q.alpha * q.scale.log() - (q.alpha + 1) * _mean_log(p)


def _to_beta(p: Any, q: Beta) -> Any:
    a, b = q.concentration1, q.concentration0
    return (a - 1) * _mean_log(p) + (b - 1) * _mean_log_complement(p) - _log_beta(a, b)


def _to_continuous_bernoulli(p: Any, q: ContinuousBernoulli) -> Any:
    return q.logits * p.mean - q._log_normalizer(q.logits)


def _to_uniform(p: Any, q: Uniform) -> Any:
    return -q.entropy()


def _to_poisson(p: Bernoulli, q: Poisson) -> Any:
    return plait.xlogy(p.probs, q.rate) - q.rate


_UNIT = (Beta, ContinuousBernoulli)
_POSITIVE = (Exponential, Gamma)
_REAL = (Gumbel, Laplace, Normal)

#: For each q: the mean of its log-density, and the families p for which that is known.
_MEAN_LOG_DENSITIES: dict[type, tuple[Callable[[Any, Any], Tensor], tuple[type, ...]]] = {
    Normal: (_to_normal, (*_UNIT, *_POSITIVE, Gumbel, Laplace, Pareto, Uniform)),
    Laplace: (_to_laplace, (Laplace, Normal)),
    Gumbel: (_to_gumbel, (*_POSITIVE, Gumbel, Normal, Uniform)),
    Exponential: (_to_exponential, (*_UNIT, *_POSITIVE, Pareto, Uniform)),
    Gamma: (_to_gamma, (*_POSITIVE, Beta, Pareto, Uniform)),
    Pareto: (_to_pareto, (Pareto, Uniform)),
    Beta: (_to_beta, (Beta, Uniform)),
    ContinuousBernoulli: (_to_continuous_bernoulli, (*_UNIT, Uniform)),
    Uniform: (_to_uniform, (*_UNIT, Uniform)),
    Poisson: (_to_poisson, (Bernoulli,)),
}

#: Each of the first families has mass where none of the second has any.
_DISJOINT: list[tuple[tuple[type, ...], tuple[type, ...]]] = [
    (_REAL, (*_POSITIVE, Pareto)),
    ((*_REAL, *_POSITIVE, Pareto), (*_UNIT, Uniform)),
    ((*_POSITIVE, *_UNIT), (Pareto,)),
    ((Poisson,), (Bernoulli, Binomial)),
]


def _by_means(
    mean_log_density: Callable[[Any, Any], Tensor], p: Distribution, q: Distribution
) -> Tensor:
    divergence = -p.entropy() - mean_log_density(p, q)
    own, other = p.support, q.support
    for bound, is_beyond in (("lower_bound", operator.lt), ("upper_bound", operator.gt)):
        if hasattr(own, bound) and hasattr(other, bound):
            sticks_out = is_beyond(getattr(own, bound), getattr(other, bound))
            if isinstance(sticks_out, Tensor):
                divergence = divergence.masked_fill(sticks_out, math.inf)
    return divergence


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    like = p.mean
    return like.new_full(plait.broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)


def _register_all() -> None:
    for q, (mean_log_density, families) in _MEAN_LOG_DENSITIES.items():
        for p in families:
            register_kl(p, q)(functools.partial(_by_means, mean_log_density))
    for wider, narrower in _DISJOINT:
        for pair in itertools.product(wider, narrower):
            register_kl(*pair)(_infinite)


_register_all()
