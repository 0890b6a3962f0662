"""Resizing, padding, cropping and flipping."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image

import plait
from plait import Tensor, _vision
from plait.nn import functional as F
from plait.vision.transforms.functional._image import (
    PILLOW_FILTERS,
    Fill,
    Img,
    Interpolation,
    InterpolationMode,
    as_float_batch,
    as_interpolation,
    as_numbers,
    check_image,
    fill_per_channel,
    get_image_num_channels,
    height_and_width,
    is_nearest,
    pair,
    pillow_color,
    resampled,
)

__all__ = [
    "center_crop",
    "crop",
    "erase",
    "five_crop",
    "hflip",
    "pad",
    "resize",
    "resized_crop",
    "ten_crop",
    "vflip",
]

Size = int | Sequence[int]


def as_size(op: str, size: Size) -> tuple[int, int]:
    height, width = map(int, pair(op, "size", size))
    if min(height, width) < 1:
        raise ValueError(f"{op}: expected a positive size, but got {size}")
    return height, width


def resized_size(height: int, width: int, size: Size, max_size: int | None) -> tuple[int, int]:
    wanted = as_size("resize", size)
    if isinstance(size, Sequence) and len(size) == 2:
        if max_size is not None:
            raise ValueError(f"resize: expected max_size only with one size, but got {size}")
        return wanted
    return _vision.resized_size(height, width, wanted[0], max_size)


def resize(
    img: Img,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Img:
    """Resizes to (height, width), or so that the short side is `size` and the long <= `max_size`.

    Pillow images are always antialiased.
    """
    mode = as_interpolation(interpolation)
    before = height_and_width("resize", img)
    after = resized_size(*before, size, max_size)
    if after == before:
        return img
    if isinstance(img, Image.Image):
        if antialias is False:
            warnings.warn(
                "resize: a Pillow image is antialiased despite antialias=False", stacklevel=2
            )
        return resampled(img, lambda x: x.resize(after[::-1], PILLOW_FILTERS[mode]))
    smooth = mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC)
    if not smooth and not is_nearest(mode):
        raise NotImplementedError(f"resize: {mode} needs a Pillow image, but got a tensor")
    widen = smooth and bool(antialias)
    return as_float_batch(img, lambda x: F.interpolate(x, after, mode=mode.value, antialias=widen))


def as_padding(op: str, padding: Size, padding_mode: str) -> tuple[int, int, int, int]:
    """(left, top, right, bottom)."""
    sides = as_numbers(padding)
    if not isinstance(sides, Sequence) or not all(isinstance(side, Integral) for side in sides):
        raise TypeError(f"{op}: expected padding to be 1, 2 or 4 integers, but got {padding!r}")
    if len(sides) not in (1, 2, 4):
        raise ValueError(f"{op}: expected padding to be 1, 2 or 4 integers, but got {padding!r}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"{op}: expected padding_mode 'constant', 'edge', 'reflect' or 'symmetric', but got "
            f"{padding_mode!r}"
        )
    left, top, right, bottom = tuple(sides) * (4 // len(sides))
    return left, top, right, bottom


def pad(img: Img, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Img:
    """Pads all sides alike, by (horizontal, vertical) or by (left, top, right, bottom).

    Negative amounts crop. `padding_mode` is "constant", "edge", "reflect" or "symmetric", as in
    NumPy. `fill` is the constant: one value, or one for each channel.
    """
    left, top, right, bottom = as_padding("pad", padding, padding_mode)
    height, width = height_and_width("pad", img)
    if padding_mode == "constant":
        return _window(img, -top, -left, top + height + bottom, left + width + right, fill)
    sides = left, right, top, bottom
    fits = min(sides) >= 0 and max(sides) < min(height, width)
    if isinstance(img, Tensor) and img.numel() and fits and padding_mode != "symmetric":
        # Far faster than indexing, but it takes only such amounts.
        mode = "reflect" if padding_mode == "reflect" else "replicate"
        planes = F.pad(img.reshape(-1, height, width), sides, mode)
        return planes.view(*img.shape[:-2], *planes.shape[1:])
    rows = _padded_indices(height, top, bottom, padding_mode)
    columns = _padded_indices(width, left, right, padding_mode)
    if isinstance(img, Tensor):
        img = img.index_select(-2, plait.as_tensor(rows, device=img.device))
        return img.index_select(-1, plait.as_tensor(columns, device=img.device))
    pixels = np.asarray(img).take(rows, 0).take(columns, 1)
    padded = _blank(img, len(rows), len(columns), 0)
    # NumPy sees a one-bit image as one byte for each pixel.
    padded.frombytes(pixels.tobytes(), "raw", "1;8" if img.mode == "1" else img.mode)
    return padded


def _padded_indices(length: int, before: int, after: int, mode: Any) -> np.ndarray:
    kept = np.arange(max(-before, 0), length - max(-after, 0))
    indices: np.ndarray = np.pad(kept, (max(before, 0), max(after, 0)), mode)
    return indices


def _blank(like: Image.Image, height: int, width: int, color: Any) -> Image.Image:
    image = Image.new(like.mode, (width, height), color)
    if like.palette:
        image.putpalette(like.palette)
    return image


def _window(img: Img, top: int, left: int, height: int, width: int, fill: Fill) -> Img:
    """A copy of a rectangle, which holds `fill` where it lies outside of the image."""
    if isinstance(img, Image.Image):
        image = _blank(img, height, width, pillow_color("pad", fill, img))
        image.paste(img, (-left, -top))
        return image
    values = fill_per_channel("pad", fill, get_image_num_channels(img))
    window = img.new_full((*img.shape[:-2], height, width), values[0])
    if len(set(values)) > 1:
        window.copy_(img.new_tensor(values)[:, None, None])
    y, x = max(top, 0), max(left, 0)
    inside = img[..., y : max(top + height, 0), x : max(left + width, 0)]
    y, x = y - top, x - left
    window[..., y : y + inside.shape[-2], x : x + inside.shape[-1]] = inside
    return window


def crop(img: Img, top: int, left: int, height: int, width: int) -> Img:
    """A rectangle, with zeros where it lies outside of the image. Within a tensor it is a view."""
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    rows, columns = height_and_width("crop", img)
    if min(height, width) < 0:
        raise ValueError(f"crop: expected no negative size, but got {height} x {width}")
    if 0 <= top <= rows - height and 0 <= left <= columns - width:
        return img[..., top : top + height, left : left + width]
    return _window(img, top, left, height, width, 0)


def center_crop(img: Img, output_size: Size) -> Img:
    """The middle of the image. One that is too small is surrounded by zeros."""
    height, width = as_size("center_crop", output_size)
    rows, columns = height_and_width("center_crop", img)
    top, left = _vision.centered(rows, height), _vision.centered(columns, width)
    return crop(img, top, left, height, width)


def resized_crop(
    img: Img,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Img:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def five_crop(img: Img, size: Size) -> tuple[Img, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    height, width = as_size("five_crop", size)
    rows, columns = height_and_width("five_crop", img)
    if height > rows or width > columns:
        raise ValueError(
            f"five_crop: expected a size within {(rows, columns)}, but got {(height, width)}"
        )
    corners = [(top, left) for top in (0, rows - height) for left in (0, columns - width)]
    crops: tuple[Img, ...] = tuple(crop(img, top, left, height, width) for top, left in corners)
    return crops + (center_crop(img, size),)  # noqa: RUF005, as mypy cannot unpack `Img`


def ten_crop(img: Img, size: Size, vertical_flip: bool = False) -> tuple[Img, ...]:
    """`five_crop` of the image, then of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def hflip(img: Img) -> Img:
    """Swaps left and right."""
    if isinstance(img, Image.Image):
        return img.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    check_image("hflip", img)
    return img.flip(-1)


def vflip(img: Img) -> Img:
    """Swaps top and bottom."""
    if isinstance(img, Image.Image):
        return img.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    check_image("vflip", img)
    return img.flip(-2)


def erase(
    img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Tensor:
    """Sets the `h` x `w` rectangle of a tensor whose top left corner is (`i`, `j`) to `v`."""
    if not isinstance(img, Tensor):
        raise TypeError(f"erase: expected a tensor, but got {type(img).__name__}")
    erased = img if inplace else img.clone()
    erased[..., i : i + h, j : j + w] = v
    return erased
