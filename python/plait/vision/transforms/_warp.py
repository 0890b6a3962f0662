"""Random rotations, affine maps, changes of perspective and distortions. Angles are in degrees."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import (
    Range,
    Sometimes,
    Transform,
    as_angles,
    as_range,
    below,
    uniform,
)
from plait.vision.transforms.functional._image import (
    Fill,
    Img,
    Interpolation,
    InterpolationMode,
    pair,
)

__all__ = ["ElasticTransform", "RandomAffine", "RandomPerspective", "RandomRotation"]


class RandomRotation(Transform):
    """Turns by an angle from (min, max), or by up to `degrees` either way."""

    def __init__(
        self,
        degrees: float | Range,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees = as_angles(self, "degrees", degrees)
        self.interpolation = self._plait_interpolation(interpolation)
        self.expand, self.center, self.fill = expand, center, fill

    @staticmethod
    def get_params(degrees: Range) -> float:
        """An angle."""
        return uniform(*degrees)

    def forward(self, img: Img) -> Img:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill or 0)


class RandomAffine(Transform):
    """Shears, turns, scales and moves by random amounts.

    `translate` is the largest move (x, y), as fractions of the image. `scale` is (min, max).
    `shear` is like `degrees` for a shear along x, or (min x, max x, min y, max y).
    """

    def __init__(
        self,
        degrees: float | Range,
        translate: Sequence[float] | None = None,
        scale: Range | None = None,
        shear: float | Range | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if translate is not None:
            translate = pair("RandomAffine", "translate", translate)
            if not all(0 <= fraction <= 1 for fraction in translate):
                raise ValueError(
                    f"RandomAffine: expected translate from 0 to 1, but got {translate}"
                )
        if scale is not None and as_range(self, "scale", scale)[0] <= 0:
            raise ValueError(f"RandomAffine: expected a positive scale, but got {scale}")
        if isinstance(shear, Sequence) and len(shear) == 4:
            shear = as_angles(self, "shear", shear[:2]) + as_angles(self, "shear", shear[2:])
        elif shear is not None:
            shear = as_angles(self, "shear", shear)
        self.degrees = as_angles(self, "degrees", degrees)
        self.translate, self.scale, self.shear = translate, scale, shear
        self.interpolation = self._plait_interpolation(interpolation)
        self.fill, self.center = fill, center

    @staticmethod
    def get_params(
        degrees: Range,
        translate: Sequence[float] | None,
        scale_ranges: Range | None,
        shears: Range | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, int], float, tuple[float, float]]:
        """The arguments of `functional.affine`, for an image of (width, height)."""
        x, y = (
            round(uniform(-fraction, fraction) * length) if fraction else 0
            for fraction, length in zip(translate or (0, 0), img_size, strict=True)
        )
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        along_x = uniform(*shears[:2]) if shears else 0.0
        along_y = uniform(*shears[2:]) if shears and shears[2:] else 0.0
        return uniform(*degrees), (x, y), scale, (along_x, along_y)

    def forward(self, img: Img) -> Img:
        size = F.get_image_size(img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return F.affine(img, *drawn, self.interpolation, self.fill or 0, self.center)


class RandomPerspective(Sometimes):
    """With probability `p` pulls each corner up to `distortion_scale` of its way to the middle."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__(p)
        self.distortion_scale, self.fill = distortion_scale, fill
        self.interpolation = self._plait_interpolation(interpolation)

    @staticmethod
    def get_params(
        width: int, height: int, distortion_scale: float
    ) -> tuple[list[list[int]], list[list[int]]]:
        """The corners (x, y), clockwise from the top left, and where they go."""

        def pulled(position: int, length: int) -> int:
            step = below(int(distortion_scale * (length // 2)) + 1)
            return position - step if position else step

        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        return corners, [[pulled(x, width), pulled(y, height)] for x, y in corners]

    def _plait_change(self, img: Img) -> Img:
        width, height = F.get_image_size(img)
        before, after = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, before, after, self.interpolation, self.fill or 0)


class ElasticTransform(Transform):
    """Moves pixels by random noise that is blurred by `sigma` and scaled by `alpha`.

    Each is one number, or (x, y).
    """

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.alpha = list(pair("ElasticTransform", "alpha", alpha))
        self.sigma = list(pair("ElasticTransform", "sigma", sigma))
        self.interpolation, self.fill = self._plait_interpolation(interpolation), fill

    @staticmethod
    def get_params(alpha: Sequence[float], sigma: Sequence[float], size: Sequence[int]) -> Tensor:
        """The displacement for `functional.elastic_transform`, for an image of (height, width)."""
        fields = []
        for strength, deviation, length in zip(alpha, sigma, reversed(size), strict=True):
            noise = plait.empty(1, *size, device="cpu").uniform_(-1, 1)
            if deviation > 0:
                # The kernel is odd, and reaches four deviations each way.
                noise = F.gaussian_blur(noise, int(8 * deviation + 1) | 1, sigma)
            fields.append(noise * (strength / length))
        return plait.stack(fields, -1)

    def forward(self, img: Img) -> Img:
        displacement = self.get_params(self.alpha, self.sigma, F.get_dimensions(img)[1:])
        return F.elastic_transform(img, displacement, self.interpolation, self.fill)
