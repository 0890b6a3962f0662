"""The losses of detectors. `reduction` is "none", "mean" or "sum"."""

from __future__ import annotations

from plait import _C, Tensor

__all__ = [
    "complete_box_iou_loss",
    "distance_box_iou_loss",
    "generalized_box_iou_loss",
    "sigmoid_focal_loss",
]


def generalized_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """One less the generalized IoU of each box with its partner. The mean of no boxes is 0."""
    return _C._generalized_box_iou_loss(boxes1, boxes2, reduction, eps)


def distance_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """One less the distance IoU of each box with its partner. The mean of no boxes is 0."""
    return _C._distance_box_iou_loss(boxes1, boxes2, reduction, eps)


def complete_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 1e-7
) -> Tensor:
    """One less the complete IoU of each box with its partner. The mean of no boxes is 0."""
    return _C._complete_box_iou_loss(boxes1, boxes2, reduction, eps)


def sigmoid_focal_loss(
    inputs: Tensor, targets: Tensor, alpha: float = 0.25, gamma: float = 2, reduction: str = "none"
) -> Tensor:
    """The binary cross entropy of logits, in which easy examples count less (arXiv:1708.02002).

    Each loss is multiplied by the probability of a wrong answer to the power `gamma`. Positives
    weigh `alpha` and negatives 1 - `alpha`, unless it is -1.
    """
    return _C._sigmoid_focal_loss(inputs, targets, alpha, gamma, reduction)
