"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _ProbsOrLogits
from plait.distributions.distribution import _require
from plait.distributions.utils import _standard_exponential, _times, broadcast_all
from plait.nn import functional as F

__all__ = ["Geometric"]


class Geometric(_ProbsOrLogits):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._keep(*broadcast_all(self._given(probs, logits)))
        super().__init__(self._param.shape, validate_args=validate_args)
        if self._validate_args and not self._is_logits:
            _require(
                constraints.positive,
                self.probs,
                "Expected parameter probs of distribution Geometric to satisfy the constraint",
            )

    @property
    def _log_success_and_failure(self) -> tuple[Tensor, Tensor]:
        # The logits of `probs` are clamped, which would distort rare successes.
        if self._is_logits:
            return F.logsigmoid(self.logits), F.logsigmoid(-self.logits)
        return self.probs.log(), plait.log1p(-self.probs)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def mode(self) -> Tensor:
        return plait.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        rate = -self._log_success_and_failure[1].detach()
        waiting = _standard_exponential(self._extended_shape(sample_shape), rate)
        return (waiting / rate).floor().to(rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(value)
        if self._is_logits:
            return self._log_likelihood(1, value)
        # A certain success has no failures, and must keep a finite gradient.
        return self.probs.log() + value * plait.log1p(-plait.where(value == 0, 0, self.probs))

    def entropy(self) -> Tensor:
        success, failure = self._log_success_and_failure
        return -success - _times(self.mean, failure)
