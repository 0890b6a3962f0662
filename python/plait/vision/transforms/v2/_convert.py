"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import PIL.Image

import plait
from plait import Tensor
from plait.vision import transforms as v1
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import ALL_IMAGES, check_type
from plait.vision.transforms.v2._transform import Params, Transform
from plait.vision.transforms.v2.functional._dispatch import keeping_kind
from plait.vision.tv_tensors import Image, TVTensor, Video

__all__ = [
    "ConvertImageDtype",
    "LinearTransformation",
    "Normalize",
    "PILToTensor",
    "ToDtype",
    "ToImage",
    "ToPILImage",
    "ToPureTensor",
    "ToTensor",
    "UniformTemporalSubsample",
]


class ToImage(Transform):
    """Makes a Pillow image, an array (H, W, C) or a plain tensor an `Image`. It scales nothing."""

    _transformed_types = (F.is_pure_tensor, PIL.Image.Image, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_image(inpt)


class PILToTensor(Transform):
    """Makes a Pillow image a plain tensor (C, H, W) of its own values."""

    _transformed_types = (PIL.Image.Image,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.pil_to_tensor(inpt)


class ToTensor(Transform):
    """Makes a Pillow image or an array (H, W, C) a plain tensor. Bytes are scaled to [0, 1]."""

    _transformed_types = (PIL.Image.Image, np.ndarray)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_tensor(inpt)


class ToPILImage(Transform):
    """Makes a tensor (C, H, W) or an array (H, W, C) a Pillow image."""

    _transformed_types = (F.is_pure_tensor, Image, np.ndarray)

    def __init__(self, mode: str | None = None) -> None:
        super().__init__()
        self.mode = mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.to_pil_image(inpt, self.mode)


class ToPureTensor(Transform):
    """Makes every TVTensor a plain tensor."""

    _transformed_types = (TVTensor,)

    def transform(self, inpt: Any, params: Params) -> Any:
        return inpt.as_subclass(Tensor)


class ToDtype(Transform):
    """Converts images and videos. With `scale`, white stays white.

    `dtype` may be a dict with a dtype, or None, for each class in the sample or for "others".
    """

    _transformed_types = (Tensor,)

    def __init__(
        self, dtype: plait.dtype | Mapping[type | str, plait.dtype | None], scale: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(dtype, plait.dtype | Mapping):
            raise ValueError(f"ToDtype: expected a dtype or a dict of them, but got {dtype!r}")
        self.dtype, self.scale = dtype, scale

    def transform(self, inpt: Any, params: Params) -> Any:
        if not isinstance(self.dtype, Mapping):
            dtype = self.dtype if check_type(inpt, ALL_IMAGES) else None
        elif type(inpt) in self.dtype or "others" in self.dtype:
            dtype = self.dtype.get(type(inpt), self.dtype.get("others"))
        else:
            raise ValueError(
                f"ToDtype: expected a dtype for {type(inpt).__name__} or for 'others', but got "
                f"{self.dtype}"
            )
        return inpt if dtype is None else self._call_kernel(F.to_dtype, inpt, dtype, self.scale)

    def extra_repr(self) -> str:
        return f"{self.dtype}, scale={self.scale}"


class ConvertImageDtype(Transform):
    """Converts every tensor, and rescales images and videos. `ToDtype` gives more choice."""

    def __init__(self, dtype: plait.dtype = plait.float32) -> None:
        super().__init__()
        self.dtype = dtype

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.to_dtype, inpt, self.dtype, True)


class Normalize(Transform, v1.Normalize):
    """(image - mean) / std, with values for each channel."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, PIL.Image.Image)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.normalize, inpt, self.mean, self.std, self.inplace)


class LinearTransformation(Transform, v1.LinearTransformation):
    """Whitens: flattens each image, subtracts `mean_vector` and multiplies by the matrix."""

    _transformed_types = (F.is_pure_tensor, Image, Video)

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, PIL.Image.Image)

    def transform(self, inpt: Any, params: Params) -> Any:
        return keeping_kind(lambda image: v1.LinearTransformation.forward(self, image), inpt)


class UniformTemporalSubsample(Transform):
    """Keeps `num_samples` evenly spaced frames of each video."""

    def __init__(self, num_samples: int) -> None:
        super().__init__()
        self.num_samples = num_samples

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.uniform_temporal_subsample, inpt, self.num_samples)
