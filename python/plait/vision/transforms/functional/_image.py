"""What the functions need to know of an image, whether it is Pillow's or a tensor."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np
from PIL import Image

import plait
from plait import Tensor

__all__ = ["InterpolationMode", "get_dimensions", "get_image_num_channels", "get_image_size"]

Img = TypeVar("Img", Tensor, Image.Image)
Fill = float | Sequence[float] | str | None


class InterpolationMode(enum.Enum):
    """How values between pixels are found. BOX, HAMMING and LANCZOS need a Pillow image."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


PILLOW_FILTERS = {
    mode: Image.Resampling[mode.name.removesuffix("_EXACT")] for mode in InterpolationMode
}


Interpolation = InterpolationMode | int | str


def is_nearest(mode: InterpolationMode) -> bool:
    return mode in (InterpolationMode.NEAREST, InterpolationMode.NEAREST_EXACT)


def as_interpolation(value: Interpolation) -> InterpolationMode:
    """Also takes Pillow's constants."""
    if isinstance(value, InterpolationMode):
        return value
    if not isinstance(value, int):
        raise TypeError(f"expected an InterpolationMode or a Pillow filter, but got {value!r}")
    return InterpolationMode[Image.Resampling(value).name]


def named_interpolation(value: Interpolation) -> InterpolationMode:
    """The second version also takes names, such as "bilinear"."""
    return InterpolationMode(value) if isinstance(value, str) else as_interpolation(value)


def check_image(op: str, img: object) -> None:
    if not isinstance(img, Image.Image | Tensor):
        raise TypeError(f"{op}: expected a Pillow image or a tensor, but got {type(img).__name__}")
    if isinstance(img, Tensor) and img.ndim < 2:
        raise TypeError(f"{op}: expected an image of shape (..., H, W), but got {list(img.shape)}")


def height_and_width(op: str, img: Img) -> tuple[int, int]:
    if isinstance(img, Image.Image):
        return img.height, img.width
    check_image(op, img)
    return img.shape[-2], img.shape[-1]


def get_dimensions(img: Img) -> list[int]:
    """[channels, height, width]."""
    return [get_image_num_channels(img), *height_and_width("get_dimensions", img)]


def get_image_size(img: Img) -> list[int]:
    """[width, height]."""
    return list(height_and_width("get_image_size", img)[::-1])


def get_image_num_channels(img: Img) -> int:
    """1 for a tensor of shape (H, W)."""
    check_image("get_image_num_channels", img)
    if isinstance(img, Image.Image):
        return len(img.getbands())
    return img.shape[-3] if img.ndim > 2 else 1


def as_numbers(value: Any) -> Any:
    """One number as a sequence. In a sequence, a tensor without dimensions counts as a number."""
    if isinstance(value, tuple | list):
        return [x.item() if isinstance(x, Tensor) and x.ndim == 0 else x for x in value]
    return (value,) if isinstance(value, Real) else value


def pair(op: str, name: str, value: Any) -> tuple[Any, Any]:
    """One number, alone or in a sequence, stands for both."""
    values = as_numbers(value)
    if not isinstance(values, Sequence) or not all(isinstance(v, Real) for v in values):
        raise TypeError(f"{op}: expected {name} to be one or two numbers, but got {value!r}")
    if len(values) not in (1, 2):
        raise ValueError(f"{op}: expected {name} to be one or two numbers, but got {value!r}")
    return values[0], values[-1]


def fill_per_channel(op: str, fill: Fill, channels: int) -> list[float]:
    values: Any = [fill or 0] if fill is None or isinstance(fill, Real) else fill
    if isinstance(values, str) or not isinstance(values, Sequence):
        raise TypeError(f"{op}: expected fill to be a number or numbers, but got {fill!r}")
    if len(values) not in (1, channels):
        raise ValueError(f"{op}: expected 1 or {channels} fill values, but got {len(values)}")
    return [float(value) for value in values] * (channels // len(values))


def pillow_color(op: str, fill: Fill, img: Image.Image) -> Any:
    if isinstance(fill, str):
        return fill
    values = fill_per_channel(op, fill, len(img.getbands()))
    color = tuple(values if img.mode == "F" else map(int, values))
    return color if len(color) > 1 else color[0]


def is_deep(img: Image.Image) -> bool:
    """Whether its values have more than 8 bits. Pillow clips such values when it converts them."""
    return img.mode == "F" or img.mode.startswith("I")


def resampled(img: Image.Image, function: Callable[[Image.Image], Image.Image]) -> Image.Image:
    """Applies a function that interpolates. Pillow garbles 16 bits there, so it gets them in 32."""
    if not img.mode.startswith("I;16"):
        return function(img)
    result = function(Image.fromarray(np.asarray(img, np.int32)))
    return Image.fromarray(np.asarray(result).clip(0, 65535).astype(np.uint16))


def as_exact_floats(img: Tensor) -> Tensor:
    """float32, or float64 for the dtypes whose values that would round."""
    return img.double() if img.element_size() >= 4 and img.dtype != plait.float32 else img.float()


def clamp_to_fit(values: Tensor, low: int, high: int) -> Tensor:
    """Clamps floats so that they do not wrap around in an integer dtype with these limits."""
    if high > 2**24:
        return values.double().clamp(low, high if high < 2**53 else math.nextafter(high, 0))
    return values.clamp(low, high)


def as_float_batch(img: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of floats (N, C, H, W) to any image. Integers are rounded and clamped."""
    batch = img.flatten(0, -4) if img.ndim > 3 else img[(None,) * (4 - img.ndim)]
    result = function(as_exact_floats(batch))
    if not img.is_floating_point() and img.dtype != plait.bool:
        result = clamp_to_fit(
            result.round(), plait.iinfo(img.dtype).min, plait.iinfo(img.dtype).max
        )
    return result.to(img.dtype).reshape(*img.shape[:-2], *result.shape[-2:])
