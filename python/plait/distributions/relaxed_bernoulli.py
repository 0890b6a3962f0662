"""Smooth stand-ins for the Bernoulli distribution (Maddison, Mnih and Teh, 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _ProbsOrLogits
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import SigmoidTransform
from plait.distributions.utils import _open_uniform, broadcast_all
from plait.nn import functional as F

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(_ProbsOrLogits):
    """The logit of a `RelaxedBernoulli`, which is a logistic distribution."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real
    has_rsample = True
    _unbatched = ("_is_logits", "temperature")

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        given, like = self._given(probs, logits), plait.as_tensor(temperature)
        self._keep(broadcast_all(given, like)[0])
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _open_uniform(self._extended_shape(sample_shape), self._param).logit()
        return (self.logits + noise.to(self._param.dtype)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + plait.as_tensor(self.temperature).log()


class RelaxedBernoulli(TransformedDistribution):
    """A distribution on (0, 1) that nears `Bernoulli` as `temperature` falls to 0."""

    arg_constraints = LogitRelaxedBernoulli.arg_constraints
    support: Any = constraints.unit_interval
    has_rsample = True
    base_dist: LogitRelaxedBernoulli

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs
