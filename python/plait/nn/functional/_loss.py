"""Losses. `reduction` is "mean", "sum" or "none", and replaces `size_average` and `reduce`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

from plait import _C
from plait._C import Tensor

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "ctc_loss",
    "gaussian_nll_loss",
    "huber_loss",
    "kl_div",
    "l1_loss",
    "mse_loss",
    "nll_loss",
    "poisson_nll_loss",
    "smooth_l1_loss",
]


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that the deprecated arguments ask for, if either is given."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(
        f"size_average and reduce are deprecated; pass reduction={reduction!r}", stacklevel=3
    )
    return reduction


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the log-softmax of `input`.

    A target of the input's shape holds probabilities. `label_smoothing` is the share of each target
    that is spread evenly over all classes.
    """
    reduction = _reduction(size_average, reduce, reduction)
    return _C._cross_entropy(input, target, weight, ignore_index, reduction, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability of each target class.

    `input` is (C) or (N, C, ...), and `target` has that shape without the C. `weight` has a factor
    for each class; the mean divides by the sum of the targets' factors. Targets that equal
    `ignore_index` do not count.
    """
    reduction = _reduction(size_average, reduce, reduction)
    return _C._nll_loss(input, target, weight, ignore_index, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference. With a `weight` for each element, the mean divides by their sum."""
    return _C._mse_loss(input, target, weight, _reduction(size_average, reduce, reduction))


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference. With a `weight` for each element, the mean divides by their sum."""
    return _C._l1_loss(input, target, weight, _reduction(size_average, reduce, reduction))


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities in [0, 1]. Logarithms are limited to at least -100."""
    reduction = _reduction(size_average, reduce, reduction)
    return _C._binary_cross_entropy(input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy` of the sigmoid of `input`, accurate also where that would round.

    `pos_weight` is a further factor for positive targets.
    """
    reduction = _reduction(size_average, reduce, reduction)
    return _C._binary_cross_entropy_with_logits(input, target, weight, reduction, pos_weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """A parabola for errors up to `beta`, and the absolute error less `beta / 2` beyond."""
    reduction = _reduction(size_average, reduce, reduction)
    return _C._smooth_l1_loss(input, target, beta, reduction)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and its tangents beyond."""
    return _C._huber_loss(input, target, delta, weight, reduction)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence of log-probabilities from a target. `reduction` may be "batchmean"."""
    reduction = _reduction(size_average, reduce, reduction)
    if reduction == "mean":
        warnings.warn(
            "kl_div: reduction 'mean' divides by the number of all elements; the divergence of "
            "each sample is averaged by 'batchmean'",
            stacklevel=2,
        )
    return _C._kl_div(input, target, log_target, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts under a rate, or under its logarithm."""
    reduction = _reduction(size_average, reduce, reduction)
    return _C._poisson_nll_loss(input, target, log_input, full, eps, reduction)


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of a target under a mean and a variance of at least `eps`."""
    return _C._gaussian_nll_loss(input, target, var, full, eps, reduction)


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
