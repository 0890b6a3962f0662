"""Rotations, affine maps, changes of perspective and elastic distortions.

All but the last are a 3 x 3 matrix that takes a point (x, y, 1) of the result to its source. The
centre of the top left pixel is (0.5, 0.5).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
from PIL import Image

import plait
from plait import Tensor
from plait.nn import functional as F
from plait.vision.transforms.functional._convert import pil_to_tensor, to_pil_image
from plait.vision.transforms.functional._image import (
    PILLOW_FILTERS,
    Fill,
    Img,
    Interpolation,
    InterpolationMode,
    as_float_batch,
    as_interpolation,
    fill_per_channel,
    height_and_width,
    pair,
    pillow_color,
    resampled,
)

__all__ = ["affine", "elastic_transform", "perspective", "rotate"]


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def _undo(
    angle: float, center: Sequence[float], scale: float = 1, shear: Sequence[float] = (0, 0)
) -> np.ndarray:
    """The inverse of shearing along x, then along y, turning clockwise and scaling."""
    cos, sin = math.cos(math.radians(angle)) / scale, math.sin(math.radians(angle)) / scale
    along_x, along_y = (math.tan(math.radians(degrees)) for degrees in shear)
    unturn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    unshear = np.array([[1 + along_x * along_y, along_x, 0], [along_y, 1, 0], [0, 0, 1]])
    matrix: np.ndarray = _shift(*center) @ unshear @ unturn @ _shift(-center[0], -center[1])
    return matrix


def warp(
    op: str,
    img: Img,
    matrix: np.ndarray,
    size: tuple[int, int],
    interpolation: Interpolation,
    fill: Fill,
) -> Img:
    mode = as_interpolation(interpolation)
    if isinstance(img, Image.Image):
        is_affine = not matrix[2, :2].any()
        method = Image.Transform.AFFINE if is_affine else Image.Transform.PERSPECTIVE
        data = matrix.ravel()[: 6 if is_affine else 8].tolist()
        color = pillow_color(op, fill, img)
        resample = PILLOW_FILTERS[mode]
        return resampled(
            img, lambda x: x.transform(size[::-1], method, data, resample, fillcolor=color)
        )
    if mode not in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR):
        raise ValueError(f"{op}: expected NEAREST or BILINEAR for a tensor, but got {mode}")

    def sample(batch: Tensor) -> Tensor:
        return _sample(op, batch, _grid(batch, matrix, size), mode, fill)

    return as_float_batch(img, sample)


def _grid(batch: Tensor, matrix: np.ndarray, size: tuple[int, int]) -> Tensor:
    """The source of each pixel of the result, as `grid_sample` takes it."""
    height, width = batch.shape[2:]
    to_grid = _shift(-1, -1) @ np.diag([2 / width, 2 / height, 1]) @ matrix
    y, x = (plait.arange(n, dtype=batch.dtype, device=batch.device) + 0.5 for n in size)
    # Whole planes are faster to compute than triples of coordinates.
    u, v, w = (x * a + (y * b + c)[:, None] for a, b, c in to_grid.tolist())
    return plait.stack([u / w, v / w], -1)[None]


def _sample(op: str, batch: Tensor, grid: Tensor, mode: InterpolationMode, fill: Fill) -> Tensor:
    count, channels, height, width = batch.shape
    grid = grid.expand(count, -1, -1, -1)
    values = fill_per_channel(op, fill, channels)
    if fill is None or (mode == InterpolationMode.NEAREST and not any(values)):
        return F.grid_sample(batch, grid, mode.value, "zeros", False)
    # A further channel of ones tells how much of each pixel lies within the image.
    marked = plait.cat([batch, batch.new_ones((count, 1, height, width))], 1)
    sampled, covered = F.grid_sample(marked, grid, mode.value, "zeros", False).split(
        [channels, 1], 1
    )
    return sampled * covered + (1 - covered) * batch.new_tensor(values)[:, None, None]


def check_angle(op: str, angle: object) -> None:
    if not isinstance(angle, Real):
        raise TypeError(f"{op}: expected the angle to be a number, but got {angle!r}")


def rotate(
    img: Img,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Img:
    """Turns anticlockwise by `angle` degrees around `center`, (x, y), by default the middle.

    `expand` makes the result large enough for an image that turned around its middle.
    """
    check_angle("rotate", angle)
    size = height_and_width("rotate", img)
    if isinstance(img, Image.Image):
        resample = PILLOW_FILTERS[as_interpolation(interpolation)]
        color = pillow_color("rotate", fill, img)
        pivot = None if center is None else pair("rotate", "center", center)
        return resampled(img, lambda x: x.rotate(angle, resample, expand, pivot, None, color))
    return warp("rotate", img, *rotation(size, angle, expand, center), interpolation, fill)


def rotation(
    size: tuple[int, int], angle: float, expand: bool, center: Sequence[float] | None
) -> tuple[np.ndarray, tuple[int, int]]:
    """The matrix of `rotate`, and the size of its result."""
    height, width = size
    pivot = (width / 2, height / 2) if center is None else pair("rotate", "center", center)
    matrix = _undo(-angle, pivot)
    if expand:
        # Rounded, so that a right angle adds no row for an error in its cosine.
        x, y, _ = (matrix @ [[0, 0, width, width], [0, height, 0, height], [1] * 4]).round(4)
        size = math.ceil(y.max()) - math.floor(y.min()), math.ceil(x.max()) - math.floor(x.min())
        matrix = recentred(matrix, (height, width), size)
    return matrix, size


def recentred(matrix: np.ndarray, before: tuple[int, int], after: tuple[int, int]) -> np.ndarray:
    """For a result of another size, with the same middle."""
    shifted: np.ndarray = matrix @ _shift((before[1] - after[1]) / 2, (before[0] - after[0]) / 2)
    return shifted


def affine(
    img: Img,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Img:
    """Shears, turns clockwise and scales around `center`, then moves by `translate`, (x, y).

    Angles are in degrees. `shear` is along x, or (along x, along y).
    """
    size = height_and_width("affine", img)
    matrix = affine_matrix(size, angle, translate, scale, shear, center)
    return warp("affine", img, matrix, size, interpolation, fill)


def affine_matrix(
    size: tuple[int, int],
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    center: Sequence[float] | None,
) -> np.ndarray:
    check_angle("affine", angle)
    if len(translate) != 2 or scale <= 0:
        raise ValueError(
            "affine: expected two values to translate by and a positive scale, but got "
            f"{translate} and {scale}"
        )
    height, width = size
    pivot = (width / 2, height / 2) if center is None else pair("affine", "center", center)
    shears = pair("affine", "shear", shear)
    if not isinstance(shear, Sequence):
        shears = shear, 0
    matrix: np.ndarray = _undo(angle, pivot, scale, shears) @ _shift(-translate[0], -translate[1])
    return matrix


def perspective(
    img: Img,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Img:
    """Projects the image so that four `startpoints`, each (x, y), land on the `endpoints`."""
    size = height_and_width("perspective", img)
    matrix = perspective_matrix(startpoints, endpoints)
    return warp("perspective", img, matrix, size, interpolation, fill)


def perspective_matrix(
    startpoints: Sequence[Sequence[float]], endpoints: Sequence[Sequence[float]]
) -> np.ndarray:
    if len(startpoints) != 4 or len(endpoints) != 4:
        raise ValueError(
            "perspective: expected 4 startpoints and 4 endpoints, but got "
            f"{len(startpoints)} and {len(endpoints)}"
        )
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    entries = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints))[0]
    return np.append(entries, 1).reshape(3, 3)


def check_displacement(op: str, displacement: Tensor, size: tuple[int, int]) -> None:
    if not isinstance(displacement, Tensor):
        raise TypeError(f"{op}: expected a tensor to displace by, but got {type(displacement)}")
    if displacement.shape != (1, *size, 2):
        raise ValueError(
            f"{op}: expected a displacement of shape {[1, *size, 2]}, but got "
            f"{list(displacement.shape)}"
        )


def elastic_transform(
    img: Img,
    displacement: Tensor,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Img:
    """Takes each pixel from `displacement` further on: (1, H, W, 2), where a side has length 2."""
    if isinstance(img, Image.Image):
        moved = elastic_transform(pil_to_tensor(img), displacement, interpolation, fill)
        return to_pil_image(moved, img.mode)
    op, mode = "elastic_transform", as_interpolation(interpolation)
    size: tuple[int, int] = height_and_width(op, img)
    check_displacement(op, displacement, size)

    def sample(batch: Tensor) -> Tensor:
        return _sample(
            op, batch, _grid(batch, np.eye(3), size) + displacement.to(batch), mode, fill
        )

    return as_float_batch(img, sample)
