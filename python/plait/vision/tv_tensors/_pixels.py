"""The kinds that hold pixels."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import PIL.Image

import plait
from plait.vision.transforms.functional import pil_to_tensor
from plait.vision.tv_tensors._base import Device, TVTensor

__all__ = ["Image", "Mask", "Video"]


class _Pixels(TVTensor):
    _plait_least_rank: ClassVar[int]

    def __new__(
        cls,
        data: Any,
        *,
        dtype: plait.dtype | None = None,
        device: Device = None,
        requires_grad: bool | None = None,
    ) -> Self:
        if isinstance(data, PIL.Image.Image):
            data = pil_to_tensor(data)
        tensor = cls._to_tensor(data, dtype, device, requires_grad)
        if tensor.ndim < cls._plait_least_rank:
            raise ValueError(
                f"{cls.__name__}: expected at least {cls._plait_least_rank} dimensions, but got "
                f"shape {list(tensor.shape)}"
            )
        needs_channel = tensor.ndim == 2 and issubclass(cls, Image)
        pixels: Self = (tensor[None] if needs_channel else tensor).as_subclass(cls)
        return pixels


class Image(_Pixels):
    """Images (..., C, H, W), from a Pillow image or whatever `as_tensor` takes."""

    _plait_least_rank = 2


class Video(_Pixels):
    """Frames (..., T, C, H, W), all of which are transformed alike."""

    _plait_least_rank = 4


class Mask(_Pixels):
    """Labels of pixels, (..., H, W). They move with the image, but are never blended or tinted."""

    _plait_least_rank = 0
