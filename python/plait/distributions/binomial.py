"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _fit_for_counts, _ProbsOrLogits
from plait.distributions.utils import _times, broadcast_all

__all__ = ["Binomial"]


class Binomial(_ProbsOrLogits):
    """The number of successes in `total_count` trials."""

    arg_constraints = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    has_enumerate_support = True
    _batched = (*_ProbsOrLogits._batched, "total_count")

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        parameter, count = broadcast_all(_fit_for_counts(self._given(probs, logits)), total_count)
        self._keep(parameter)
        self.total_count = count.to(parameter.dtype)
        super().__init__(parameter.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return plait.minimum((self.probs * (self.total_count + 1)).floor(), self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return plait.binomial(
            self.total_count.expand(self._extended_shape(sample_shape)), self.probs
        )

    def log_prob(self, value: Tensor) -> Tensor:
        wins = self._promoted(value)
        count = self.total_count.to(wins.dtype)
        losses = count - wins
        ways = (count + 1).lgamma() - (wins + 1).lgamma() - (losses + 1).lgamma()
        return ways + self._log_likelihood(wins, losses)

    def entropy(self) -> Tensor:
        masses = self.log_prob(self.enumerate_support(expand=False))
        return -_times(masses.exp(), masses).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        count = self.total_count
        if count.min() != count.max():
            raise self._lacks("enumerate_support and entropy where total_count varies")
        return self._enumerated(
            plait.arange(int(count.max()) + 1, dtype=count.dtype, device=count.device), expand
        )
