"""KL divergences between members of one family."""

from __future__ import annotations

import math
from typing import Any

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions._kl_registry import kl_divergence, register_kl
from plait.distributions._probs_or_logits import _ProbsOrLogits
from plait.distributions.bernoulli import Bernoulli
from plait.distributions.binomial import Binomial
from plait.distributions.categorical import Categorical
from plait.distributions.cauchy import Cauchy
from plait.distributions.dirichlet import Dirichlet
from plait.distributions.distribution import Distribution
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.geometric import Geometric
from plait.distributions.half_normal import HalfNormal
from plait.distributions.independent import Independent
from plait.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from plait.distributions.multivariate_normal import MultivariateNormal
from plait.distributions.normal import Normal
from plait.distributions.one_hot_categorical import OneHotCategorical
from plait.distributions.poisson import Poisson
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.utils import _sum_rightmost, _times
from plait.nn import functional as F


def _mismatch(p: Distribution, q: Distribution, what: str) -> NotImplementedError:
    return NotImplementedError(
        f"kl_divergence: expected {type(p).__name__} and {type(q).__name__} to have {what}"
    )


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    """How far the log-normalizer at q lies above its tangent at p."""
    if type(p) is not type(q):
        raise _mismatch(p, q, "one class, since no formula is registered for them")
    theta = q._natural_params
    return q._log_normalizer(*theta) - p._tangent_of_normalizer(theta)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise _mismatch(p, q, "equal transforms and event shapes")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Independent, Independent)
def _independent(p: Independent[Any], q: Independent[Any]) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _mismatch(p, q, "equal reinterpreted_batch_ndims")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    return _C._normal_kl(p.loc, p.scale, q.loc, q.scale)


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    """From Chyzak and Nielsen (2019)."""
    gap = (p.scale - q.scale).square() + (p.loc - q.loc).square()
    return (gap / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return q._log_normalizer(b) - p._log_normalizer(a) + ((a - b) * p._mean_log).sum(-1)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return q.rate - p.rate + plait.xlogy(p.rate, p.rate) - plait.xlogy(p.rate, q.rate)


def _outcome(mass: Tensor, log_p: Tensor, log_q: Tensor, is_impossible: Tensor) -> Tensor:
    """One outcome's term. The logits of a probability of 0 are finite, so that is told apart."""
    never = mass == 0
    term = mass * plait.where(never | is_impossible, 0, log_p - log_q)
    return plait.where(is_impossible & ~never, math.inf, term)


def _is_zero(q: _ProbsOrLogits, mass: Tensor, log_mass: Tensor) -> Tensor:
    """Probabilities that only underflow from finite logits do not count."""
    return log_mass.isneginf() if q._is_logits else mass == 0


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categorical(p: _ProbsOrLogits, q: _ProbsOrLogits) -> Tensor:
    return _outcome(p.probs, p.logits, q.logits, _is_zero(q, q.probs, q.logits)).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _one_trial(p: _ProbsOrLogits, q: _ProbsOrLogits) -> Tensor:
    def term(sign: int, p_mass: Tensor, q_mass: Tensor) -> Tensor:
        log_p, log_q = F.logsigmoid(sign * p.logits), F.logsigmoid(sign * q.logits)
        return _outcome(p_mass, log_p, log_q, _is_zero(q, q_mass, log_q))

    return term(1, p.probs, q.probs) + term(-1, 1 - p.probs, 1 - q.probs)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    """That of one trial, times the expected number of trials."""
    return _one_trial(p, q) / p.probs


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise _mismatch(p, q, "a total_count that is not larger in the second")
    return plait.where(
        p.total_count > q.total_count, math.inf, _times(p.total_count, _one_trial(p, q))
    )


def _trace_of_ratio(p: Any, q: Any) -> Tensor:
    """The trace of q's precision times p's covariance. Low-rank ones are never multiplied out."""
    is_low_rank = isinstance(p, LowRankMultivariateNormal)
    root: Tensor = p._unbroadcasted_cov_factor if is_low_rank else p._unbroadcasted_scale_tril
    rank = max(len(p.batch_shape), len(q.batch_shape))
    columns = root[(None,) * (rank + 2 - root.dim())].movedim(-1, 0)
    trace: Tensor = q._squared_distance(columns).sum(0)
    if not is_low_rank:
        return trace
    if isinstance(q, LowRankMultivariateNormal):
        diagonal = 1 / q._unbroadcasted_cov_diag - q._precision_factor.square().sum(-2)
    else:
        diagonal = q.precision_matrix.diagonal(0, -2, -1)
    return trace + (diagonal * p.cov_diag).sum(-1)  # type: ignore[no-any-return]


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _gaussian(
    p: MultivariateNormal | LowRankMultivariateNormal,
    q: MultivariateNormal | LowRankMultivariateNormal,
) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: expected equal event shapes, "
            f"but got {tuple(p.event_shape)} and {tuple(q.event_shape)}"
        )
    spread = _trace_of_ratio(p, q) + q._squared_distance(p.loc - q.loc) - p.event_shape[0]
    return spread / 2 + q._log_det_over_two() - p._log_det_over_two()
