"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _OverCategories

__all__ = ["Categorical"]


class Categorical(_OverCategories):
    """An int64 position along the last dimension of `probs` or `logits`, which are normalized."""

    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._keep_normalized(probs, logits)[:-1], validate_args=validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self._batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self._param.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._draw_indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_prob_of_indices(self._checked(value))

    def entropy(self) -> Tensor:
        return self._entropy_of_one_draw()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(plait.arange(self._num_events, device=self._param.device), expand)
