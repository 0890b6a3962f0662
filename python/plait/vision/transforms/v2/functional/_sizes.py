"""The sizes of images, videos, masks and boxes."""

from __future__ import annotations

from typing import Any

from plait import Tensor
from plait.vision.transforms import functional as v1
from plait.vision.transforms.functional._image import height_and_width
from plait.vision.transforms.v2.functional._dispatch import EVERYTHING, IMAGES, takes
from plait.vision.tv_tensors import BoundingBoxes, Video
from plait.vision.tv_tensors._base import plain

__all__ = [
    "get_dimensions",
    "get_image_num_channels",
    "get_image_size",
    "get_num_channels",
    "get_num_frames",
    "get_size",
]


@takes(IMAGES)
def get_dimensions(inpt: Any) -> list[int]:
    """[channels, height, width]."""
    return v1.get_dimensions(plain(inpt))


@takes(IMAGES)
def get_num_channels(inpt: Any) -> int:
    """1 for a tensor of shape (H, W)."""
    return v1.get_image_num_channels(plain(inpt))


get_image_num_channels = get_num_channels


@takes(EVERYTHING)
def get_size(inpt: Any) -> list[int]:
    """[height, width]. For boxes it is that of their image."""
    if isinstance(inpt, BoundingBoxes):
        return list(inpt.canvas_size)
    return list(height_and_width("get_size", plain(inpt)))


def get_image_size(inpt: Any) -> list[int]:
    """[width, height], as in the first version."""
    return get_size(inpt)[::-1]


@takes((Tensor, Video))
def get_num_frames(inpt: Tensor) -> int:
    """The T of (..., T, C, H, W)."""
    if inpt.ndim < 4:
        raise ValueError(f"get_num_frames: expected (..., T, C, H, W), but got {list(inpt.shape)}")
    return inpt.shape[-4]
