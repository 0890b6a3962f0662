"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

import math

import numpy as np
from PIL import Image

import plait
from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Transform, describe
from plait.vision.transforms.functional._convert import Statistic

__all__ = [
    "ConvertImageDtype",
    "ImageNormalize",
    "LinearTransformation",
    "Normalize",
    "PILToTensor",
    "ToPILImage",
    "ToTensor",
]


class _Conversion:
    """Not a module, since subclasses written for torchvision do not initialise one."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe(vars(self))})"


class ToTensor(_Conversion):
    """An image or an array (H, W, C) as a tensor (C, H, W). Bytes are scaled to [0, 1]."""

    def __call__(self, pic: Image.Image | np.ndarray) -> Tensor:
        return F.to_tensor(pic)


class PILToTensor(_Conversion):
    """An image's own values, as a tensor (C, H, W)."""

    def __call__(self, pic: Image.Image) -> Tensor:
        return F.pil_to_tensor(pic)


class ToPILImage(_Conversion):
    """A tensor (C, H, W) or an array (H, W, C) as an image."""

    def __init__(self, mode: str | None = None) -> None:
        self.mode = mode

    def __call__(self, pic: Tensor | np.ndarray) -> Image.Image:
        return F.to_pil_image(pic, self.mode)


class ConvertImageDtype(Transform):
    """Converts a tensor and rescales it, so that white stays white."""

    def __init__(self, dtype: plait.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, image: Tensor) -> Tensor:
        return F.convert_image_dtype(image, self.dtype)


class Normalize(Transform):
    """(tensor - mean) / std, with values for each channel."""

    def __init__(self, mean: Statistic, std: Statistic, inplace: bool = False) -> None:
        super().__init__()
        self.mean, self.std, self.inplace = mean, std, inplace

    def forward(self, tensor: Tensor) -> Tensor:
        return F.normalize(tensor, self.mean, self.std, self.inplace)


class ImageNormalize(Transform):
    """`ToTensor` and `Normalize` in one pass. `mean` and `std` are on the scale from 0 to 1."""

    def __init__(self, mean: Statistic, std: Statistic) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def forward(self, img: Image.Image | np.ndarray | Tensor) -> Tensor:
        return F.image_normalize(img, self.mean, self.std)


class LinearTransformation(Transform):
    """Whitens: flattens each image, subtracts `mean_vector` and multiplies by the matrix."""

    def __init__(self, transformation_matrix: Tensor, mean_vector: Tensor) -> None:
        super().__init__()
        if tuple(transformation_matrix.shape) != (len(mean_vector),) * 2:
            raise ValueError(
                f"LinearTransformation: expected a square matrix of size {len(mean_vector)}, but "
                f"got {list(transformation_matrix.shape)}"
            )
        self.transformation_matrix, self.mean_vector = transformation_matrix, mean_vector

    def forward(self, tensor: Tensor) -> Tensor:
        count = len(self.mean_vector)
        if math.prod(tensor.shape[-3:]) != count:
            raise ValueError(
                f"LinearTransformation: expected images of {count} values, but got "
                f"{list(tensor.shape)}"
            )
        centred = tensor.reshape(-1, count) - self.mean_vector
        return (centred @ self.transformation_matrix.to(centred.dtype)).view(tensor.shape)
