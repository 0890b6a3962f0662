"""What happens to boxes. Each function takes `BoundingBoxes`, or a tensor with what those know."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

import plait
from plait import Tensor
from plait.vision import ops
from plait.vision.tv_tensors import BoundingBoxes, BoundingBoxFormat, wrap
from plait.vision.tv_tensors._base import plain
from plait.vision.tv_tensors._boxes import Format, as_format, check_clamping_mode

__all__ = ["clamp_bounding_boxes", "convert_bounding_box_format", "sanitize_bounding_boxes"]

_XYXY = BoundingBoxFormat.XYXY


def _converted(boxes: Tensor, old: BoundingBoxFormat, new: BoundingBoxFormat) -> Tensor:
    """As floats, in which a centre is exact and no small integer wraps around."""
    floats = boxes.to(plait.promote_types(boxes.dtype, plait.float32))
    return floats if old == new else ops.box_convert(floats, old.value.lower(), new.value.lower())


def corners_of(boxes: BoundingBoxes) -> Tensor:
    """Floats in the format XYXY. They may share the memory of the boxes."""
    return _converted(plain(boxes), boxes.format, _XYXY)


def _from_corners(corners: Tensor, like: BoundingBoxes, canvas: Sequence[int]) -> BoundingBoxes:
    boxes = _converted(corners, _XYXY, like.format).to(plain(like).dtype)
    return wrap(boxes, like=like, canvas_size=canvas)


def _clamped(corners: Tensor, like: BoundingBoxes, canvas: Sequence[int]) -> BoundingBoxes:
    if like.clamping_mode is not None:
        corners = ops.clip_boxes_to_image(corners, canvas)
    return _from_corners(corners, like, canvas)


def flipped(boxes: BoundingBoxes, horizontally: bool) -> BoundingBoxes:
    left, top, right, bottom = corners_of(boxes).unbind(-1)
    height, width = boxes.canvas_size
    if horizontally:
        left, right = width - right, width - left
    else:
        top, bottom = height - bottom, height - top
    return _from_corners(plait.stack([left, top, right, bottom], -1), boxes, boxes.canvas_size)


def cropped(boxes: BoundingBoxes, top: int, left: int, height: int, width: int) -> BoundingBoxes:
    corners = corners_of(boxes)
    return _clamped(corners - corners.new_tensor([left, top] * 2), boxes, (height, width))


def resized(boxes: BoundingBoxes, size: Sequence[int]) -> BoundingBoxes:
    (height, width), values = boxes.canvas_size, plain(boxes)
    floats = _converted(values, boxes.format, boxes.format)
    scaled = floats * floats.new_tensor([size[1] / width, size[0] / height] * 2)
    return wrap(scaled.to(values.dtype), like=boxes, canvas_size=size)


def around_moved_corners(
    boxes: BoundingBoxes, move: Callable[[Tensor], Tensor], canvas: Sequence[int]
) -> BoundingBoxes:
    """The smallest boxes that hold all four corners. `move` takes points (N, 4, 2)."""
    points = move(corners_of(boxes)[:, [0, 1, 2, 1, 2, 3, 0, 3]].unflatten(1, (4, 2)))
    return _clamped(plait.cat([points.amin(1), points.amax(1)], 1), boxes, canvas)


def warped(op: str, boxes: BoundingBoxes, matrix: np.ndarray, size: Sequence[int]) -> BoundingBoxes:
    """`matrix` takes a point of the result to its source, as it does for images."""
    if not np.linalg.det(matrix):
        raise RuntimeError(f"{op}: expected a map that can be undone, but got {matrix.tolist()}")
    forward = np.linalg.inv(matrix).T.tolist()

    def move(points: Tensor) -> Tensor:
        rows = points.new_tensor(forward)
        # Not a matrix product, which autocast would round to a half type.
        moved = points[..., :1] * rows[0] + points[..., 1:] * rows[1] + rows[2]
        return moved[..., :2] / moved[..., 2:]

    return around_moved_corners(boxes, move, size)


def _check_described(op: str, inpt: object, **description: object) -> None:
    """A plain tensor needs the description, and boxes have their own."""
    if not isinstance(inpt, Tensor):
        raise TypeError(f"{op}: expected BoundingBoxes or a tensor, but got {type(inpt).__name__}")
    knows = isinstance(inpt, BoundingBoxes)
    if any((value is None) != knows for value in description.values()):
        raise ValueError(
            f"{op}: expected {' and '.join(description)} with a plain tensor, but not with "
            f"BoundingBoxes, and got {description} with a {type(inpt).__name__}"
        )


def convert_bounding_box_format(
    inpt: Tensor,
    old_format: Format | None = None,
    new_format: Format | None = None,
    inplace: bool = False,
) -> Tensor:
    """The same boxes, in the same dtype. Only a plain tensor needs `old_format`."""
    op = "convert_bounding_box_format"
    _check_described(op, inpt, old_format=old_format)
    old = inpt.format if isinstance(inpt, BoundingBoxes) else as_format(op, old_format)
    new, values = as_format(op, new_format), plain(inpt)
    if old != new:
        converted = _converted(values, old, new)
        values = values.copy_(converted) if inplace else converted.to(values.dtype)
    result: Tensor = (
        wrap(values, like=inpt, format=new) if isinstance(inpt, BoundingBoxes) else values
    )
    return result


def clamp_bounding_boxes(
    inpt: Tensor,
    format: Format | None = None,
    canvas_size: Sequence[int] | None = None,
    clamping_mode: str | None = "auto",
) -> Tensor:
    """Cuts the boxes to their image, unless the mode is None. "auto" is the boxes' own mode."""
    op = "clamp_bounding_boxes"
    _check_described(op, inpt, format=format, canvas_size=canvas_size)
    if isinstance(inpt, BoundingBoxes):
        mode = inpt.clamping_mode if clamping_mode == "auto" else clamping_mode
        clamped = clamp_bounding_boxes(plain(inpt), inpt.format, inpt.canvas_size, mode)
        return wrap(clamped, like=inpt)
    check_clamping_mode(op, clamping_mode)
    if clamping_mode is None or canvas_size is None:
        return inpt.clone()
    own = as_format(op, format)
    corners = ops.clip_boxes_to_image(_converted(inpt, own, _XYXY), canvas_size)
    return _converted(corners, _XYXY, own).to(inpt.dtype)


def sanitize_bounding_boxes(
    bounding_boxes: Tensor,
    format: Format | None = None,
    canvas_size: Sequence[int] | None = None,
    min_size: float = 1.0,
    min_area: float = 1.0,
) -> tuple[Tensor, Tensor]:
    """The boxes that lie within their image and are large enough, and a mask of which those are."""
    op = "sanitize_bounding_boxes"
    _check_described(op, bounding_boxes, format=format, canvas_size=canvas_size)
    if isinstance(boxes := bounding_boxes, BoundingBoxes):
        kept, is_valid = sanitize_bounding_boxes(
            plain(boxes), boxes.format, boxes.canvas_size, min_size, min_area
        )
        return wrap(kept, like=boxes), is_valid
    corners = _converted(boxes, as_format(op, format), _XYXY)
    sides = corners[..., 2:] - corners[..., :2]
    is_inside = (corners == ops.clip_boxes_to_image(corners, canvas_size or ())).all(-1)
    is_valid = is_inside & (sides >= min_size).all(-1) & (sides.prod(-1) >= min_area)
    return boxes[is_valid], is_valid
