"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

import plait
from plait import Tensor, _vision

__all__ = [
    "convert_image_dtype",
    "image_normalize",
    "normalize",
    "pil_to_tensor",
    "to_pil_image",
    "to_tensor",
]

Statistic = float | Sequence[float] | np.ndarray | Tensor

_BYTE_MODES = {
    1: ("L",),
    2: ("LA",),
    3: ("RGB", "YCbCr", "HSV"),
    4: ("RGBA", "CMYK", "RGBX"),
}
_WIDE_MODES = {"int16": ("I;16",), "uint16": ("I;16", "I;16B"), "int32": ("I",), "float32": ("F",)}


def white(dtype: plait.dtype) -> int:
    return 1 if dtype.is_floating_point or dtype == plait.bool else plait.iinfo(dtype).max


def _pixels(op: str, pic: object) -> np.ndarray:
    """(H, W, C)."""
    if not isinstance(pic, Image.Image | np.ndarray):
        raise TypeError(f"{op}: expected a Pillow image or an array, but got {type(pic).__name__}")
    # Pillow opens a 16-bit PGM file with 32 bits, in which its white would be nearly black.
    is_widened = isinstance(pic, Image.Image) and (pic.format, pic.mode) == ("PPM", "I")
    pixels = np.asarray(pic, np.uint16 if is_widened else None)
    if pixels.ndim not in (2, 3):
        raise ValueError(f"{op}: expected (H, W) or (H, W, C), but got {list(pixels.shape)}")
    return np.atleast_3d(pixels)


def _channels_first(pixels: np.ndarray) -> Tensor:
    """A copy."""
    dtype = pixels.dtype.newbyteorder("=")
    planes = np.array(pixels.transpose(2, 0, 1), dtype, order="C")
    # Pillow's booleans are the bytes 0 and 255.
    return plait.from_numpy(planes.view("uint8") != 0 if dtype == "bool" else planes)


def as_planes(op: str, pic: object) -> Tensor:
    """A copy of an image or an array (H, W, C), as (C, H, W)."""
    return _channels_first(_pixels(op, pic))


def pil_to_tensor(pic: Image.Image) -> Tensor:
    """The image's own values, as (C, H, W)."""
    if not isinstance(pic, Image.Image):
        raise TypeError(f"pil_to_tensor: expected a Pillow image, but got {type(pic).__name__}")
    return as_planes("pil_to_tensor", pic)


def to_tensor(pic: Image.Image | np.ndarray) -> Tensor:
    """An image or array (H, W, C) as (C, H, W). Bytes, and only bytes, are scaled to [0, 1]."""
    pixels = _pixels("to_tensor", _without_bits(pic))
    if pixels.dtype != np.uint8:
        return _channels_first(pixels)
    if plait.get_default_dtype() == plait.float32:
        return _vision.to_chw(pixels)
    return _channels_first(pixels).to(plait.get_default_dtype()) / 255


def _without_bits(pic: object) -> object:
    return pic.convert("L") if isinstance(pic, Image.Image) and pic.mode == "1" else pic


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Image.Image:
    """A tensor (C, H, W) or array (H, W, C) as an image. Floats are scaled unless `mode` is F."""
    if not isinstance(pic, Tensor | np.ndarray):
        raise TypeError(
            f"to_pil_image: expected a tensor or an array, but got {type(pic).__name__}"
        )
    shape = list(pic.shape)
    if isinstance(pic, Tensor):
        pic = (pic.float() if pic.dtype == plait.bfloat16 else pic).detach().cpu()
        pic = (pic.permute(1, 2, 0) if pic.ndim == 3 else pic).numpy()
    pixels = np.atleast_3d(pic)
    height, width, channels = pixels.shape[:3]
    if len(shape) not in (2, 3) or channels not in _BYTE_MODES:
        raise ValueError(f"to_pil_image: expected one image of 1 to 4 channels, but got {shape}")
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    if pixels.dtype == np.uint8:
        modes: Sequence[str] = _BYTE_MODES[channels]
    elif channels == 1 and pixels.dtype.name in _WIDE_MODES:
        modes = _WIDE_MODES[pixels.dtype.name]
    else:
        raise TypeError(f"to_pil_image: Pillow has no mode for {shape} of {pixels.dtype}")
    if mode is not None and mode not in modes:
        raise ValueError(
            f"to_pil_image: expected mode {' or '.join(modes)} for {shape} of {pixels.dtype}, but "
            f"got {mode}"
        )
    pixels = pixels.astype(pixels.dtype.newbyteorder(">" if mode == "I;16B" else "<"), copy=False)
    return Image.frombytes(mode or modes[0], (width, height), pixels.tobytes())


def convert_image_dtype(image: Tensor, dtype: plait.dtype = plait.float32) -> Tensor:
    """Converts and rescales. White is 1 in floats, and the largest value in integers."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype: expected a tensor, but got {type(image).__name__}")
    if image.dtype == dtype or (image.is_floating_point() and dtype.is_floating_point):
        return image.to(dtype)
    before, after = white(image.dtype), white(dtype)
    if image.dtype == plait.uint8 and dtype == plait.get_default_dtype() == plait.float32:
        return image / before  # in one pass
    if dtype.is_floating_point:
        return (image.to(plait.promote_types(dtype, plait.float32)) / before).to(dtype)
    if not image.is_floating_point():
        if before > after:
            return (image // ((before + 1) // (after + 1))).to(dtype)
        return image.to(dtype) * ((after + 1) // (before + 1))
    if dtype.itemsize >= max(image.element_size(), 4):
        raise RuntimeError(
            f"convert_image_dtype: {image.dtype} cannot be scaled to {dtype} without overflow"
        )
    wide = image.to(plait.float64 if after > 255 else plait.promote_types(image.dtype, plait.float))
    # Every level gets an equal share of [0, 1].
    return (wide * (after + 0.999)).clamp(0, after).to(dtype)


def per_channel(op: str, mean: Statistic, std: Statistic, channels: int) -> list[list[float]]:
    """The means and the deviations, with one value or `channels` in each."""
    lists = [np.ravel(x.tolist() if isinstance(x, Tensor) else x).tolist() for x in (mean, std)]
    if any(len(values) not in (1, channels) for values in lists):
        raise RuntimeError(
            f"{op}: expected 1 or {channels} values of mean and std for an image with {channels} "
            f"channels, but got {len(lists[0])} and {len(lists[1])}"
        )
    if 0 in lists[1]:
        raise ValueError(f"{op}: expected no zero in std, but got {lists[1]}")
    return lists


def normalize(tensor: Tensor, mean: Statistic, std: Statistic, inplace: bool = False) -> Tensor:
    """(tensor - mean) / std, for floats (..., C, H, W), with values for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        got = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize: expected a tensor of floats, as from ToTensor, but got {got}")
    if tensor.ndim < 3:
        raise ValueError(f"normalize: expected (..., C, H, W), but got {list(tensor.shape)}")
    lists = per_channel("normalize", mean, std, tensor.shape[-3])
    # A tensor is used as it is, since it may want a gradient.
    shift, scale = (
        (given.to(tensor) if isinstance(given, Tensor) else tensor.new_tensor(values)).reshape(
            -1, 1, 1
        )
        for given, values in zip((mean, std), lists, strict=True)
    )
    return (tensor.sub_(shift) if inplace else tensor - shift).div_(scale)


def image_normalize(
    img: Image.Image | np.ndarray | Tensor, mean: Statistic, std: Statistic
) -> Tensor:
    """`to_tensor` and `normalize` in one pass. The result is float32 unless the input is floats.

    An array is (H, W, C), and a tensor (..., C, H, W). Either holds uint8, uint16, or floats
    from 0 to 1.
    """
    pixels: Any = img
    if not isinstance(img, Tensor):
        pixels = _pixels("image_normalize", _without_bits(img))
        if pixels.dtype == np.uint8:
            statistics = per_channel("image_normalize", mean, std, pixels.shape[2])
            return _vision.to_chw(pixels, *statistics)
        pixels = _channels_first(pixels)
    if pixels.dtype in (plait.uint8, plait.uint16):
        pixels = convert_image_dtype(pixels)
    if not pixels.is_floating_point():
        raise TypeError(
            f"image_normalize: expected uint16, bytes or floats, but got {pixels.dtype}"
        )
    return normalize(pixels, mean, std)
