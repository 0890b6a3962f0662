"""The preparation that published weights expect of an image."""

from __future__ import annotations

from collections.abc import Sequence

from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Transform
from plait.vision.transforms.functional._image import Img

__all__ = ["ImageClassification"]


class ImageClassification(Transform):
    """Resizes the short side, crops the middle, scales to floats from 0 to 1, and normalizes."""

    def __init__(
        self,
        *,
        crop_size: int,
        resize_size: int = 256,
        mean: Sequence[float] = (0.485, 0.456, 0.406),
        std: Sequence[float] = (0.229, 0.224, 0.225),
        interpolation: F.InterpolationMode = F.InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.crop_size, self.resize_size = [crop_size], [resize_size]
        self.mean, self.std = list(mean), list(std)
        self.interpolation, self.antialias = interpolation, antialias

    def forward(self, img: Img) -> Tensor:
        resized = F.resize(img, self.resize_size, self.interpolation, antialias=self.antialias)
        cropped = F.center_crop(resized, self.crop_size)
        pixels = F.convert_image_dtype(cropped) if isinstance(cropped, Tensor) else cropped
        return F.image_normalize(pixels, self.mean, self.std)
