"""Categorical distributions whose samples are one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _OverCategories
from plait.nn import functional as F

__all__ = ["OneHotCategorical", "OneHotCategoricalStraightThrough"]


class OneHotCategorical(_OverCategories):
    """`Categorical` with a vector that is 1 at the chosen position."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._keep_normalized(probs, logits)
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return F.one_hot(self._param.argmax(-1), self._num_events).to(self._param.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return F.one_hot(self._draw_indices(sample_shape), self._num_events).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of_indices(self._checked(value).max(-1).indices)

    def entropy(self) -> Tensor:
        return self._entropy_of_one_draw()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(
            plait.eye(self._num_events, dtype=self._param.dtype, device=self._param.device), expand
        )


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` passes gradients on as if it were `probs` (Bengio and others, 2013)."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
