"""Resizing, padding, cropping and flipping. Sizes are (height, width)."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.Image

import plait
from plait import _C, Tensor, _vision
from plait.vision.transforms import functional as v1
from plait.vision.transforms.functional import InterpolationMode
from plait.vision.transforms.functional._geometry import Size, as_padding, as_size, resized_size
from plait.vision.transforms.functional._image import (
    PILLOW_FILTERS,
    Fill,
    Interpolation,
    as_float_batch,
    is_nearest,
    named_interpolation,
)
from plait.vision.transforms.v2.functional import _boxes
from plait.vision.transforms.v2.functional._dispatch import EVERYTHING, IMAGES, keeping_kind, takes
from plait.vision.transforms.v2.functional._sizes import get_size
from plait.vision.tv_tensors import BoundingBoxes, Mask
from plait.vision.tv_tensors._base import plain

__all__ = [
    "center_crop",
    "crop",
    "erase",
    "five_crop",
    "hflip",
    "horizontal_flip",
    "pad",
    "resize",
    "resized_crop",
    "ten_crop",
    "vertical_flip",
    "vflip",
]


def _new_size(height: int, width: int, size: Size | None, max_size: int | None) -> tuple[int, int]:
    if size is not None:
        return resized_size(height, width, size, max_size)
    if max_size is None:
        raise ValueError("resize: expected a size or a max_size, but got neither")
    longer = max(height, width, 1)
    return as_size("resize", (max_size * height // longer, max_size * width // longer))


def _has_bytes_to_read(image: Tensor) -> bool:
    is_recorded = _C._is_tracing() or _C._is_transformed(image)
    return image.dtype == plait.uint8 and image.is_cpu and not is_recorded


def _pillows_weights(before: int, after: int, mode: InterpolationMode, like: Tensor) -> Tensor:
    """The (after, before) matrix that resizes a line: what Pillow makes of the identity."""
    identity = PIL.Image.fromarray(np.eye(before, dtype=np.float32))
    return plait.from_numpy(np.array(identity.resize((before, after), PILLOW_FILTERS[mode]))).to(
        like
    )


def _resize_pixels(
    image: Any, size: tuple[int, int], mode: InterpolationMode, antialias: bool | None
) -> Any:
    if not isinstance(image, Tensor) or image.shape[-2:] == size:
        return v1.resize(image, size, mode, None, antialias)
    if 0 in image.shape[:-2]:
        return image.new_empty((*image.shape[:-2], *size))
    if antialias and not is_nearest(mode) and _has_bytes_to_read(image):
        return _vision.resize(image, _vision.Size(*size), _vision.Interpolation[mode.name])
    if is_nearest(mode) or mode in (InterpolationMode.BILINEAR, InterpolationMode.BICUBIC):
        return v1.resize(image, size, mode, None, antialias)
    if not antialias:
        raise ValueError(f"resize: expected antialias=True with {mode}, but got {antialias}")

    def resample(batch: Tensor) -> Tensor:
        pairs = zip(batch.shape[2:], size, strict=True)
        rows, columns = (_pillows_weights(*lengths, mode, batch) for lengths in pairs)
        return rows @ (batch @ columns.T)

    return as_float_batch(image, resample)


@takes(EVERYTHING)
def resize(
    inpt: Any,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Any:
    """Resizes to (height, width), or so that the short side is `size` and the long <= `max_size`.

    Without a `size`, the long side becomes `max_size`. A mask takes its nearest values.
    """
    mode = named_interpolation(interpolation)
    height, width = get_size(inpt)
    after = _new_size(height, width, size, max_size)
    if isinstance(inpt, BoundingBoxes):
        return _boxes.resized(inpt, after)
    if isinstance(inpt, Mask) and not is_nearest(mode):
        mode = InterpolationMode.NEAREST
    return keeping_kind(_resize_pixels, inpt, after, mode, antialias)


@takes(EVERYTHING)
def pad(inpt: Any, padding: Size, fill: Fill = None, padding_mode: str = "constant") -> Any:
    """Pads all sides alike, by (horizontal, vertical) or by (left, top, right, bottom).

    Negative amounts crop. `padding_mode` is "constant", or for pixels also "edge", "reflect" or
    "symmetric".
    """
    if not isinstance(inpt, BoundingBoxes):
        return keeping_kind(v1.pad, inpt, padding, fill, padding_mode)
    left, top, right, bottom = as_padding("pad", padding, padding_mode)
    if padding_mode != "constant":
        raise ValueError(
            f"pad: expected padding_mode 'constant' for boxes, but got {padding_mode!r}"
        )
    height, width = inpt.canvas_size
    return _boxes.cropped(inpt, -top, -left, top + height + bottom, left + width + right)


@takes(EVERYTHING)
def crop(inpt: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle, with zeros where it lies outside of the image."""
    if isinstance(inpt, BoundingBoxes):
        return _boxes.cropped(inpt, top, left, height, width)
    return keeping_kind(v1.crop, inpt, top, left, height, width)


@takes(EVERYTHING)
def center_crop(inpt: Any, output_size: Size) -> Any:
    """The middle. An image that is too small is surrounded by zeros."""
    size = as_size("center_crop", output_size)
    top, left = map(_vision.centered, get_size(inpt), size)
    return crop(inpt, top, left, *size)


@takes(EVERYTHING)
def resized_crop(
    inpt: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Any:
    """`crop`, then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, antialias=antialias)


@takes(IMAGES)
def five_crop(inpt: Any, size: Size) -> Any:
    """A tuple of the top left, top right, bottom left and bottom right corners, and the middle."""
    return keeping_kind(v1.five_crop, inpt, size)


@takes(IMAGES)
def ten_crop(inpt: Any, size: Size, vertical_flip: bool = False) -> Any:
    """`five_crop` of the image, then of its mirror image."""
    return keeping_kind(v1.ten_crop, inpt, size, vertical_flip)


@takes(EVERYTHING)
def horizontal_flip(inpt: Any) -> Any:
    """Swaps left and right."""
    if isinstance(inpt, BoundingBoxes):
        return _boxes.flipped(inpt, horizontally=True)
    return keeping_kind(v1.hflip, inpt)


@takes(EVERYTHING)
def vertical_flip(inpt: Any) -> Any:
    """Swaps top and bottom."""
    if isinstance(inpt, BoundingBoxes):
        return _boxes.flipped(inpt, horizontally=False)
    return keeping_kind(v1.vflip, inpt)


hflip = horizontal_flip
vflip = vertical_flip


@takes(IMAGES)
def erase(
    inpt: Any, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False
) -> Any:
    """Sets the `h` x `w` rectangle whose top left corner is (`i`, `j`) to `v`."""
    if isinstance(inpt, Tensor):
        v = v.to(plain(inpt)) if isinstance(v, Tensor) else v
        return keeping_kind(v1.erase, inpt, i, j, h, w, v, inplace)
    erased = v1.to_pil_image(v1.erase(v1.pil_to_tensor(inpt), i, j, h, w, v, True), inpt.mode)
    if inplace:
        inpt.paste(erased)
    return inpt if inplace else erased
