"""Augmentations that choose among fourteen changes. They take Pillow images and uint8 tensors."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import plait
from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Transform, below
from plait.vision.transforms.functional._image import Fill, Img, InterpolationMode, as_interpolation

__all__ = ["RandAugment", "TrivialAugmentWide"]


class _Policy(Transform):
    # What each kind of change does at full strength.
    _plait_shear: ClassVar[float]
    _plait_degrees: ClassVar[float]
    _plait_enhancement: ClassVar[float]
    _plait_lost_bits: ClassVar[int]

    def __init__(self, bins: int, interpolation: InterpolationMode | int, fill: Fill) -> None:
        super().__init__()
        if bins < 2:
            raise ValueError(
                f"{type(self).__name__}: expected num_magnitude_bins of 2 or more, but got {bins}"
            )
        self.num_magnitude_bins = bins
        self.interpolation, self.fill = as_interpolation(interpolation), fill

    def _plait_reach(self, length: int) -> float:
        """The longest move along a side of this length, in pixels."""
        raise NotImplementedError

    def _plait_changes(self, img: Any, magnitude: int, sign: int) -> list[Callable[[], Any]]:
        if isinstance(img, Tensor) and img.dtype != plait.uint8:
            raise TypeError(
                f"{type(self).__name__}: expected a Pillow image or a tensor of uint8, but got "
                f"{img.dtype}; put it before ToTensor"
            )
        strength = magnitude / (self.num_magnitude_bins - 1)
        signed = sign * strength
        x, y = (int(signed * self._plait_reach(length)) for length in F.get_image_size(img))
        shear = math.degrees(math.atan(signed * self._plait_shear))
        factor = 1 + signed * self._plait_enhancement
        mode, fill = self.interpolation, self.fill
        return [
            lambda: img,
            lambda: F.affine(img, 0, (0, 0), 1, (shear, 0), mode, fill, center=(0, 0)),
            lambda: F.affine(img, 0, (0, 0), 1, (0, shear), mode, fill, center=(0, 0)),
            lambda: F.affine(img, 0, (x, 0), 1, 0, mode, fill),
            lambda: F.affine(img, 0, (0, y), 1, 0, mode, fill),
            lambda: F.rotate(img, signed * self._plait_degrees, mode, fill=fill),
            lambda: F.adjust_brightness(img, factor),
            lambda: F.adjust_saturation(img, factor),
            lambda: F.adjust_contrast(img, factor),
            lambda: F.adjust_sharpness(img, factor),
            lambda: F.posterize(img, 8 - round(strength * self._plait_lost_bits)),
            lambda: F.solarize(img, 255 - 255 * magnitude / (self.num_magnitude_bins - 1)),
            lambda: F.autocontrast(img),
            lambda: F.equalize(img),
        ]

    def _plait_change(self, img: Img, magnitude: int) -> Img:
        changes = self._plait_changes(img, magnitude, sign=2 * below(2) - 1)
        changed: Img = changes[below(len(changes))]()
        return changed


class RandAugment(_Policy):
    """Makes `num_ops` random changes of one `magnitude` (arXiv:1909.13719)."""

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.3, 30, 0.9, 4

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(
                f"RandAugment: expected a magnitude from 0 to {num_magnitude_bins - 1}, but got "
                f"{magnitude}"
            )
        self.num_ops, self.magnitude = num_ops, magnitude

    def _plait_reach(self, length: int) -> float:
        return length * 150 / 331

    def forward(self, img: Img) -> Img:
        for _ in range(self.num_ops):
            img = self._plait_change(img, self.magnitude)
        return img


class TrivialAugmentWide(_Policy):
    """Makes one random change of a random magnitude (arXiv:2103.10158)."""

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.99, 135, 0.99, 6

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _plait_reach(self, length: int) -> float:
        return 32

    def forward(self, img: Img) -> Img:
        return self._plait_change(img, below(self.num_magnitude_bins))
