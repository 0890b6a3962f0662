"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.Image

import plait
from plait import Tensor
from plait.vision.transforms import functional as v1
from plait.vision.transforms.functional._convert import Statistic, as_planes
from plait.vision.transforms.v2.functional._dispatch import TENSOR_IMAGES, keeping_kind, takes
from plait.vision.transforms.v2.functional._sizes import get_num_frames
from plait.vision.tv_tensors import BoundingBoxes, Image, Mask, Video
from plait.vision.tv_tensors._base import plain

__all__ = [
    "convert_image_dtype",
    "normalize",
    "to_dtype",
    "to_dtype_image",
    "to_image",
    "to_pil_image",
    "uniform_temporal_subsample",
]


def to_image(inpt: Tensor | PIL.Image.Image | np.ndarray) -> Image:
    """A tensor (..., C, H, W), a Pillow image or an array (H, W, C), with its own values."""
    return Image(inpt if isinstance(inpt, Tensor) else as_planes("to_image", inpt))


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> PIL.Image.Image:
    """A tensor (C, H, W) or array (H, W, C) as an image. Floats are scaled unless `mode` is F."""
    return v1.to_pil_image(plain(pic), mode)


@takes((*TENSOR_IMAGES, Mask, BoundingBoxes))
def to_dtype(inpt: Tensor, dtype: plait.dtype = plait.float32, scale: bool = False) -> Any:
    """Converts. With `scale`, the white of an image or a video stays white."""
    is_scaled = scale and not isinstance(inpt, Mask | BoundingBoxes)
    return keeping_kind(v1.convert_image_dtype if is_scaled else Tensor.to, inpt, dtype)


def to_dtype_image(image: Tensor, dtype: plait.dtype = plait.float32, scale: bool = False) -> Any:
    """`to_dtype`, which takes any tensor for an image."""
    return to_dtype(plain(image), dtype, scale)


def convert_image_dtype(image: Tensor, dtype: plait.dtype = plait.float32) -> Any:
    """`to_dtype` with `scale`."""
    return to_dtype(image, dtype, scale=True)


@takes(TENSOR_IMAGES)
def normalize(inpt: Tensor, mean: Statistic, std: Statistic, inplace: bool = False) -> Any:
    """(image - mean) / std, for floats (..., C, H, W), with values for each channel."""
    return keeping_kind(v1.normalize, inpt, mean, std, inplace)


@takes((Tensor, Video))
def uniform_temporal_subsample(inpt: Tensor, num_samples: int) -> Any:
    """`num_samples` evenly spaced frames of (..., T, C, H, W), from the first to the last."""
    frames = plait.linspace(0, get_num_frames(inpt) - 1, num_samples, device=inpt.device).long()
    return keeping_kind(Tensor.index_select, inpt, -4, frames)
