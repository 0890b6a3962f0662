"""Boxes are (..., 4), and hold (left, top, right, bottom) unless a format says otherwise.

That format is "xyxy". "xywh" is the top left corner and the size, and "cxcywh" the centre and the
size.
"""

from __future__ import annotations

from collections.abc import Sequence

from plait import _C, Tensor

__all__ = [
    "batched_nms",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "distance_box_iou",
    "generalized_box_iou",
    "masks_to_boxes",
    "nms",
    "remove_small_boxes",
]


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression: the indices of the (N, 4) boxes that survive, by falling score.

    A box is dropped if its IoU with a survivor before it is above `iou_threshold`.
    """
    return _C._nms(boxes, scores, iou_threshold)


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """`nms`, in which a box suppresses only those with the same whole number in `idxs`."""
    return _C._batched_nms(boxes, scores, idxs, iou_threshold)


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The area of each box, with at least 32 bits."""
    return _C._box_area(boxes, fmt)


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """The same boxes in another of the formats "xyxy", "xywh" and "cxcywh"."""
    return _C._box_convert(boxes, in_fmt, out_fmt)


def clip_boxes_to_image(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """The boxes, cut to an image whose `size` is (height, width)."""
    return _C._clip_boxes_to_image(boxes, size)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of those of (N, 4) boxes whose sides are both at least `min_size`."""
    return _C._remove_small_boxes(boxes, min_size)


def masks_to_boxes(masks: Tensor) -> Tensor:
    """The first and last column and row that each of (N, H, W) masks covers, or else zeros."""
    return _C._masks_to_boxes(masks)


def box_iou(boxes1: Tensor, boxes2: Tensor, fmt: str = "xyxy") -> Tensor:
    """The intersection over the union of each of (..., N, 4) boxes with each of (..., M, 4)."""
    return _C._box_iou(boxes1, boxes2, fmt)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """`box_iou`, less the share of the enclosing box that neither covers (arXiv:1902.09630)."""
    return _C._generalized_box_iou(boxes1, boxes2)


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`box_iou`, less a term for the distance of the centres (arXiv:1911.08287)."""
    return _C._distance_box_iou(boxes1, boxes2, eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 1e-7) -> Tensor:
    """`distance_box_iou`, less a term for unlike proportions."""
    return _C._complete_box_iou(boxes1, boxes2, eps)
