"""The parts of distributions that take either `probs` or `logits`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import plait
from plait._C import Tensor
from plait._size import Size
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _times, lazy_property, logits_to_probs, probs_to_logits
from plait.nn import functional as F


def _fit_for_counts(parameter: Any) -> Any:
    """Counts take the parameter's dtype, and half types would round them above 256 or 2048."""
    is_half = isinstance(parameter, Tensor) and parameter.dtype in (plait.float16, plait.bfloat16)
    return parameter.float() if is_half else parameter


class _ProbsOrLogits(Distribution):
    """Keeps the one that was given, and computes the other on first use."""

    #: Whether logits are log-odds, and not logarithms along the last dimension.
    _is_binary: ClassVar[bool] = True
    _batched: ClassVar[tuple[str, ...]] = ("probs", "logits", "_param")
    _unbatched: ClassVar[tuple[str, ...]] = ("_is_logits",)

    def _given(self, probs: Any, logits: Any) -> Any:
        if (probs is None) == (logits is None):
            raise ValueError(
                f"{type(self).__name__}: either `probs` or `logits` must be specified, but not both"
            )
        self._is_logits = probs is None
        given = logits if probs is None else probs
        if isinstance(given, Tensor) and given.is_complex():
            raise TypeError(
                f"{type(self).__name__}: expected a real parameter, but got {given.dtype}"
            )
        return given

    def _promoted(self, value: Tensor) -> Tensor:
        """The checked argument of `log_prob`, at least as precise as the parameter."""
        value = self._checked(value)
        return value.to(plait.promote_types(value.dtype, self._param.dtype))

    def _keep(self, parameter: Tensor) -> None:
        self._param = parameter
        setattr(self, "logits" if self._is_logits else "probs", parameter)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)

    @property
    def param_shape(self) -> Size:
        return self._param.shape

    def _log_likelihood(self, successes: Tensor | float, failures: Tensor | float) -> Tensor:
        """successes * log(p) + failures * log(1 - p)."""
        wins, losses = (
            plait.as_tensor(n, device=self._param.device) for n in (successes, failures)
        )
        logits = self.logits.to(plait.result_type(self.logits, wins))
        return _times(wins, F.logsigmoid(logits)) + _times(losses, F.logsigmoid(-logits))


class _OverCategories(_ProbsOrLogits):
    """Normalizes its parameter along the last dimension."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _is_binary = False

    def _keep_normalized(self, probs: Tensor | None, logits: Tensor | None) -> Size:
        """Returns the shape of the parameter."""
        given: Tensor = self._given(probs, logits)
        if not isinstance(given, Tensor):
            raise TypeError(
                f"{type(self).__name__}: expected a tensor as the parameter, "
                f"but got {type(given).__name__}"
            )
        if given.dim() < 1:
            raise ValueError(
                f"{type(self).__name__}: expected a parameter with at least one dimension, "
                "but got none"
            )
        given = given if given.is_floating_point() else given.to(plait.get_default_dtype())
        self._keep(given.log_softmax(-1) if self._is_logits else given / given.sum(-1, True))
        return given.shape

    @property
    def _num_events(self) -> int:
        return self._param.size(-1)

    def _draw_indices(self, sample_shape: Sequence[int]) -> Tensor:
        count, shape = math.prod(sample_shape), (*sample_shape, *self._batch_shape)
        if math.prod(shape) == 0:
            return self._param.new_zeros(shape, dtype=plait.int64)
        rows = self.probs.reshape(-1, self._num_events)
        return plait.multinomial(rows, count, True).T.reshape(shape)

    def _log_prob_of_indices(self, indices: Tensor) -> Tensor:
        shape = plait.broadcast_shapes(indices.shape, self._batch_shape)
        positions = indices.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, -1).gather(-1, positions).squeeze(-1)

    def _entropy_of_one_draw(self) -> Tensor:
        return -_times(self.probs, self.logits).sum(-1)
