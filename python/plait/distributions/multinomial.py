"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _fit_for_counts, _OverCategories
from plait.distributions.binomial import Binomial
from plait.distributions.utils import _times
from plait.nn import functional as F

__all__ = ["Multinomial"]


class Multinomial(_OverCategories):
    """How often each category comes up in `total_count` draws.

    `log_prob` takes the number of draws from each value, so it needs no `total_count`.
    """

    _unbatched = ("_is_logits", "total_count")

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial: expected one int as total_count, "
                f"but got {type(total_count).__name__}"
            )
        if total_count < 0:
            raise ValueError(
                f"Multinomial: expected a total_count of at least 0, but got {total_count}"
            )
        self.total_count = total_count
        shape = self._keep_normalized(_fit_for_counts(probs), _fit_for_counts(logits))
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # The draws are split between the two halves of the categories, and so on within each half,
        # which takes the same time for any total_count.
        weights = self.probs.detach().double()
        depth = (self._num_events - 1).bit_length()
        weights = F.pad(weights, (0, 2**depth - self._num_events))
        counts = weights.new_full((*sample_shape, *self._batch_shape, 1), self.total_count)
        for level in range(depth):
            left, right = weights.unflatten(-1, (2**level, 2, -1)).sum(-1).unbind(-1)
            chosen = plait.binomial(counts, plait.where(left == 0, 0, left / (left + right)))
            counts = plait.stack([chosen, counts - chosen], -1).flatten(-2)
        return counts[..., : self._num_events].to(self._param.dtype).contiguous()

    def log_prob(self, value: Tensor) -> Tensor:
        counts = self._promoted(value)
        each = _times(counts, self.logits) - (counts + 1).lgamma()
        return (counts.sum(-1) + 1).lgamma() + each.sum(-1)

    def entropy(self) -> Tensor:
        # The mean of each count's log-factorial comes from its binomial marginal.
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(expand=False)
        factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return (
            self.total_count * self._entropy_of_one_draw()
            + factorials
            - math.lgamma(self.total_count + 1)
        )
