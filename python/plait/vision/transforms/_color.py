"""Changes of colour, tone and sharpness."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Range, Sometimes, Transform, as_range, uniform
from plait.vision.transforms.functional._color import as_kernel_size
from plait.vision.transforms.functional._image import Img, pair

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "Grayscale",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPosterize",
    "RandomSolarize",
]

_Factor = float | None


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random factors, in a random order.

    Each setting is (min, max), or how far the factor may stray from the one that changes nothing.
    """

    def __init__(
        self,
        brightness: float | Range = 0,
        contrast: float | Range = 0,
        saturation: float | Range = 0,
        hue: float | Range = 0,
    ) -> None:
        super().__init__()
        self.brightness = _factors(self, "brightness", brightness)
        self.contrast = _factors(self, "contrast", contrast)
        self.saturation = _factors(self, "saturation", saturation)
        self.hue = _factors(self, "hue", hue)

    @staticmethod
    def get_params(
        brightness: Range | None,
        contrast: Range | None,
        saturation: Range | None,
        hue: Range | None,
    ) -> tuple[Tensor, _Factor, _Factor, _Factor, _Factor]:
        """The order of the four changes, and their factors."""
        order = plait.randperm(4, device="cpu")
        b, c, s, h = (r and uniform(*r) for r in (brightness, contrast, saturation, hue))
        return order, b, c, s, h  # type: ignore[return-value]

    def forward(self, img: Img) -> Img:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        changes: Any = F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue
        for index in order.tolist():
            if factors[index] is not None:
                img = changes[index](img, factors[index])
        return img


def _factors(owner: ColorJitter, name: str, value: float | Range) -> tuple[float, float] | None:
    """None where nothing would change."""
    neutral, least, most = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
    if not isinstance(value, Sequence):
        value = max(neutral - value, least), neutral + value
    low, high = as_range(owner, name, value, least, most)
    return None if low == high == neutral else (float(low), float(high))


class Grayscale(Transform):
    """Makes the image grey, with one channel or three equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Img) -> Img:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomGrayscale(Sometimes):
    """With probability `p` makes the image grey. It keeps its number of channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _plait_change(self, img: Img) -> Img:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img))


class GaussianBlur(Transform):
    """Blurs with a deviation that is `sigma`, or is drawn from (min, max)."""

    def __init__(self, kernel_size: int | Sequence[int], sigma: float | Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size = as_kernel_size("GaussianBlur", kernel_size)
        self.sigma = as_range(self, "sigma", pair("GaussianBlur", "sigma", sigma))
        if self.sigma[0] <= 0:
            raise ValueError(f"GaussianBlur: expected a positive sigma, but got {sigma}")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A deviation."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: Img) -> Img:
        return F.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))


class RandomInvert(Sometimes):
    """With probability `p` gives the negative."""

    def _plait_change(self, img: Img) -> Img:
        return F.invert(img)


class RandomAutocontrast(Sometimes):
    """With probability `p` stretches each channel to run from black to white."""

    def _plait_change(self, img: Img) -> Img:
        return F.autocontrast(img)


class RandomEqualize(Sometimes):
    """With probability `p` flattens each channel's histogram."""

    def _plait_change(self, img: Img) -> Img:
        return F.equalize(img)


class RandomPosterize(Sometimes):
    """With probability `p` keeps only the highest `bits` of each byte."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self.bits = bits

    def _plait_change(self, img: Img) -> Img:
        return F.posterize(img, self.bits)


class RandomSolarize(Sometimes):
    """With probability `p` inverts the values from `threshold` up."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _plait_change(self, img: Img) -> Img:
        return F.solarize(img, self.threshold)


class RandomAdjustSharpness(Sometimes):
    """With probability `p` blurs (a factor below 1) or sharpens (above 1)."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = sharpness_factor

    def _plait_change(self, img: Img) -> Img:
        return F.adjust_sharpness(img, self.sharpness_factor)
