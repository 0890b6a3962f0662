"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _fit_for_counts, _ProbsOrLogits
from plait.distributions.utils import broadcast_all

__all__ = ["NegativeBinomial"]


class NegativeBinomial(_ProbsOrLogits):
    """The number of successes before `total_count` failures, which need not be an integer."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _batched = (*_ProbsOrLogits._batched, "total_count")

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        parameter, count = broadcast_all(_fit_for_counts(self._given(probs, logits)), total_count)
        self._keep(parameter)
        self.total_count = count.to(parameter.dtype)
        super().__init__(parameter.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.logits.exp() * self.total_count

    @property
    def mode(self) -> Tensor:
        return (self.logits.exp() * (self.total_count - 1)).floor().clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # It is a Poisson distribution whose rate is a gamma sample.
        counts = self.total_count.detach().expand(self._extended_shape(sample_shape))
        return plait.poisson(_C._standard_gamma(counts) * self.logits.detach().exp())

    def log_prob(self, value: Tensor) -> Tensor:
        wins = self._promoted(value)
        # There is one way to win nothing, also with a count of 0, where lgamma has a pole.
        count = plait.where(wins == 0, 1, self.total_count.to(wins.dtype))
        ways = (count + wins).lgamma() - count.lgamma() - (wins + 1).lgamma()
        return ways + self._log_likelihood(wins, self.total_count)
