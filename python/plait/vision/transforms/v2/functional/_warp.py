"""Rotations, affine maps, changes of perspective and elastic distortions.

A mask takes its nearest values, and a box becomes the smallest that holds its moved corners.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from plait import Tensor
from plait.vision.transforms import functional as v1
from plait.vision.transforms.functional import InterpolationMode
from plait.vision.transforms.functional._image import Fill, Interpolation, named_interpolation
from plait.vision.transforms.functional._warp import (
    affine_matrix,
    check_angle,
    check_displacement,
    perspective_matrix,
    recentred,
    rotation,
    warp,
)
from plait.vision.transforms.v2.functional import _boxes
from plait.vision.transforms.v2.functional._dispatch import EVERYTHING, keeping_kind, takes
from plait.vision.transforms.v2.functional._sizes import get_size
from plait.vision.tv_tensors import BoundingBoxes, Mask

__all__ = ["affine", "elastic", "elastic_transform", "perspective", "rotate"]

_Points = Sequence[Sequence[float]]


def _mode_for(inpt: object, interpolation: Interpolation) -> Interpolation:
    mode = named_interpolation(interpolation)
    return InterpolationMode.NEAREST if isinstance(inpt, Mask) else mode


def _size_of(inpt: object) -> tuple[int, int]:
    height, width = get_size(inpt)
    return height, width


def _warped(op: str, inpt: Any, matrix: np.ndarray, mode: Interpolation, fill: Fill) -> Any:
    size, mode = _size_of(inpt), _mode_for(inpt, mode)
    if isinstance(inpt, BoundingBoxes):
        return _boxes.warped(op, inpt, matrix, size)
    return keeping_kind(lambda image: warp(op, image, matrix, size, mode, fill), inpt)


@takes(EVERYTHING)
def rotate(
    inpt: Any,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Any:
    """Turns anticlockwise by `angle` degrees around `center`, (x, y), by default the middle.

    `expand` makes the result large enough for an image that turned around its middle.
    """
    mode, before = _mode_for(inpt, interpolation), _size_of(inpt)
    check_angle("rotate", angle)
    turned = before[::-1] if angle % 180 == 90 else before
    # Quarter turns only move pixels, whether or not a side is odd. Pillow knows that itself.
    is_exact = center is None and angle % 90 == 0 and (expand or turned == before)
    if isinstance(inpt, BoundingBoxes):
        matrix, after = rotation(before, angle, expand and not is_exact, center)
        if is_exact:
            matrix, after = recentred(matrix, before, turned), turned
        return _boxes.warped("rotate", inpt, matrix, after)
    if is_exact and isinstance(inpt, Tensor):
        return keeping_kind(Tensor.rot90, inpt, int(angle // 90), (-2, -1))
    return keeping_kind(v1.rotate, inpt, angle, mode, expand, center, fill)


@takes(EVERYTHING)
def affine(
    inpt: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shears, turns clockwise and scales around `center`, then moves by `translate`, (x, y).

    Angles are in degrees. `shear` is along x, or (along x, along y).
    """
    matrix = affine_matrix(_size_of(inpt), angle, translate, scale, shear, center)
    return _warped("affine", inpt, matrix, interpolation, fill)


@takes(EVERYTHING)
def perspective(
    inpt: Any,
    startpoints: _Points | None,
    endpoints: _Points | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
    coefficients: Sequence[float] | None = None,
) -> Any:
    """Projects so that four `startpoints`, each (x, y), land on the `endpoints`.

    In their place, `coefficients` may give the first eight entries of the 3 x 3 matrix that takes a
    point of the result to its source.
    """
    if coefficients is None and startpoints is not None and endpoints is not None:
        matrix = perspective_matrix(startpoints, endpoints)
    elif coefficients is not None and len(coefficients) == 8 and startpoints is endpoints is None:
        matrix = np.append(coefficients, 1.0).reshape(3, 3)
    else:
        raise ValueError(
            "perspective: expected either startpoints and endpoints, or 8 coefficients, but got "
            f"{startpoints}, {endpoints} and {coefficients}"
        )
    return _warped("perspective", inpt, matrix, interpolation, fill)


@takes(EVERYTHING)
def elastic(
    inpt: Any,
    displacement: Tensor,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Any:
    """Takes each pixel from `displacement` further on: (1, H, W, 2), where a side has length 2."""
    if not isinstance(inpt, BoundingBoxes):
        mode = _mode_for(inpt, interpolation)
        return keeping_kind(v1.elastic_transform, inpt, displacement, mode, fill)
    check_displacement("elastic", displacement, inpt.canvas_size)

    def move(points: Tensor) -> Tensor:
        # The field is smooth, so its negative at a point nearly undoes it.
        lengths = points.new_tensor(inpt.canvas_size[::-1])
        pixels = points.ceil().clamp(min=0).minimum(lengths - 1)
        x, y = pixels.long().unbind(-1)
        return pixels - displacement.to(points)[0, y, x] * (lengths / 2)

    return _boxes.around_moved_corners(inpt, move, inpt.canvas_size)


elastic_transform = elastic
