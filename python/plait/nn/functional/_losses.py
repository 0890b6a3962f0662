"""The losses whose arguments need more than the parser does."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from plait import _C
from plait._arguments import expect
from plait._C import Tensor

__all__ = ["ctc_loss", "kl_div"]


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence of log-probabilities from a target. `reduction` may be "batchmean"."""
    expect("kl_div", "reduction", reduction, str)
    reduction = _C._reduction_of(size_average, reduce, reduction)
    if reduction == "mean":
        warnings.warn(
            "kl_div: reduction 'mean' divides by the number of all elements; the divergence of "
            "each sample is averaged by 'batchmean'",
            stacklevel=2,
        )
    batch_mean = reduction == "batchmean"
    return _C._kl_div(input, target, "mean" if batch_mean else reduction, log_target, batch_mean)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all the ways to align each target with its steps.

    `log_probs` is (T, N, C) or (T, C), and `targets` are padded rows or one after another in a
    vector. The mean first divides each loss by the length of its target.
    """
    steps, counts = (
        lengths.flatten().tolist() if isinstance(lengths, Tensor) else lengths
        for lengths in (input_lengths, target_lengths)
    )
    return _C._ctc_loss(log_probs, targets, steps, counts, blank, reduction, zero_infinity)
