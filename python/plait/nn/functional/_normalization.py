"""Normalization."""

from __future__ import annotations

from plait import _C
from plait._C import Tensor

__all__ = ["batch_norm"]


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """`(input - mean) / sqrt(variance + eps) * weight + bias` for each channel of (N, C, ...).

    In training the statistics are the batch's, and the running ones move towards them by the share
    `momentum`. Otherwise the running ones are used.
    """
    return _C._batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
