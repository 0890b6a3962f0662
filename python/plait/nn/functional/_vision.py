"""Resizing, warping and rearranging images."""

from __future__ import annotations

from collections.abc import Sequence

from plait import _C
from plait._C import Tensor, channel_shuffle, pixel_shuffle, pixel_unshuffle

__all__ = [
    "affine_grid",
    "channel_shuffle",
    "fold",
    "grid_sample",
    "interpolate",
    "pixel_shuffle",
    "pixel_unshuffle",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

_Sizes = int | Sequence[int] | None
_Factors = float | Sequence[float] | None

fold = _C._col2im
unfold = _C._im2col


def interpolate(
    input: Tensor,
    size: _Sizes = None,
    scale_factor: _Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the one to three spatial dimensions of (N, C, ...), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear" or "area".
    `align_corners` lines up the centres of the corner elements, in place of their outer corners.
    With `recompute_scale_factor`, the factor only decides the size. `antialias` widens the filter
    when shrinking, as Pillow does.
    """
    return _C._interpolate(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, bool(antialias)
    )


def upsample(
    input: Tensor,
    size: _Sizes = None,
    scale_factor: _Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: _Sizes = None, scale_factor: _Factors = None) -> Tensor:
    """`interpolate` in mode "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: _Sizes = None, scale_factor: _Factors = None) -> Tensor:
    """`interpolate` in mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Reads (N, C, H, W) at the points (x, y) of a grid (N, H', W', 2), and volumes likewise.

    Coordinates from -1 to 1 span the input. `mode` is "bilinear", "nearest" or "bicubic", and
    `padding_mode`, for what lies outside, is "zeros", "border" or "reflection".
    """
    return _C._grid_sample(input, grid, mode, padding_mode, align_corners)


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies the maps `theta`, (N, 2, 3) or (N, 3, 4).

    `size` is the shape of the sampled result.
    """
    return _C._affine_grid(theta, size, align_corners)
