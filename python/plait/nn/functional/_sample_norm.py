"""Norms that treat each sample on its own."""

from __future__ import annotations

from plait import _C
from plait._C import Tensor, group_norm, layer_norm, rms_norm

__all__ = ["group_norm", "instance_norm", "layer_norm", "local_response_norm", "rms_norm"]


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel of each sample of (N, C, ...).

    With `use_input_stats` the statistics are the input's, and the running ones move towards their
    means by the share `momentum`. Otherwise the running ones are used.
    """
    return _C._instance_norm(
        input, running_mean, running_var, weight, bias, use_input_stats, momentum, eps
    )


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`input / (k + alpha * m) ** beta`, for the mean square `m` of `size` nearby channels."""
    return _C._local_response_norm(input, size, alpha, beta, k)
