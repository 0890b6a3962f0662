"""Smooth stand-ins for one-hot vectors (Maddison, Mnih and Teh, 2017; Jang, Gu and Poole, 2017)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _OverCategories
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import ExpTransform
from plait.distributions.utils import _standard_exponential

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(_OverCategories):
    """The logarithm of a `RelaxedOneHotCategorical`, which does not underflow."""

    support = constraints.real_vector
    has_rsample = True
    _unbatched = ("_is_logits", "temperature")

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        shape = self._keep_normalized(probs, logits)
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        waiting = _standard_exponential(self._extended_shape(sample_shape), self._param)
        scores = self.logits - waiting.log().to(self._param.dtype)
        return (scores / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count, temperature = self._num_events, plait.as_tensor(self.temperature)
        shares = (self.logits - self._checked(value) * self.temperature).log_softmax(-1)
        return (shares + temperature.log() * ((count - 1) / count)).sum(-1) + math.lgamma(count)


class RelaxedOneHotCategorical(TransformedDistribution):
    """The Gumbel-softmax distribution, which nears `OneHotCategorical` as `temperature` falls."""

    arg_constraints = ExpRelaxedCategorical.arg_constraints
    support: Any = constraints.simplex
    has_rsample = True
    base_dist: ExpRelaxedCategorical

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)

    @property
    def temperature(self) -> Tensor:
        return self.base_dist.temperature

    @property
    def logits(self) -> Tensor:
        return self.base_dist.logits

    @property
    def probs(self) -> Tensor:
        return self.base_dist.probs
