"""Resizing, padding, cropping, flipping and erasing. Sizes are (height, width)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import Tensor, _vision
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Range, Sometimes, Transform, as_range, below, uniform
from plait.vision.transforms.functional._geometry import Size, as_padding, as_size
from plait.vision.transforms.functional._image import (
    Fill,
    Img,
    Interpolation,
    InterpolationMode,
    fill_per_channel,
    height_and_width,
)

__all__ = [
    "CenterCrop",
    "FiveCrop",
    "Pad",
    "RandomCrop",
    "RandomErasing",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "TenCrop",
]

# The random crops and flips draw in C++, so that the native loader picks the same ones.


class Resize(Transform):
    """Resizes to (height, width), or so the short side is `size` and the long <= `max_size`."""

    def __init__(
        self,
        size: Size,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        as_size("Resize", size)
        self.size, self.interpolation = size, self._plait_interpolation(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Img) -> Img:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class Pad(Transform):
    """Pads as `functional.pad` does."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        as_padding("Pad", padding, padding_mode)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Img) -> Img:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class _Crop(Transform):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = as_size(type(self).__name__, size)


class CenterCrop(_Crop):
    """The middle of the image. One that is too small is surrounded by zeros."""

    def forward(self, img: Img) -> Img:
        return F.center_crop(img, self.size)


class FiveCrop(_Crop):
    """A tuple of the four corners and the middle."""

    def forward(self, img: Img) -> tuple[Img, ...]:
        return F.five_crop(img, self.size)


class TenCrop(_Crop):
    """`FiveCrop` of the image, then of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Img) -> tuple[Img, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class RandomCrop(_Crop):
    """A crop from anywhere in the padded image.

    `pad_if_needed` adds what the image is short of to both of its sides.
    """

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size)
        as_padding("RandomCrop", padding or 0, padding_mode)
        self.padding, self.pad_if_needed = padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    @staticmethod
    def get_params(img: Img, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """(top, left, height, width)."""
        height, width = output_size
        top, left = _vision.draw_crop(*height_and_width("RandomCrop", img), height, width)
        return top, left, height, width

    def _plait_paddings(self, height: int, width: int) -> tuple[list[Size], tuple[int, int]]:
        """What an image of this size is padded by in turn, and its size after that."""
        paddings: list[Size] = []
        if self.padding is not None:
            left, top, right, bottom = as_padding("RandomCrop", self.padding, self.padding_mode)
            height, width = top + height + bottom, left + width + right
            paddings.append(self.padding)
        across, down = max(self.size[1] - width, 0), max(self.size[0] - height, 0)
        if self.pad_if_needed and (across or down):
            height, width = height + 2 * down, width + 2 * across
            paddings.append((across, down))
        return paddings, (height, width)

    def forward(self, img: Img) -> Img:
        for padding in self._plait_paddings(*height_and_width("RandomCrop", img))[0]:
            img = F.pad(img, padding, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


def _as_ratio(owner: object, ratio: Range) -> Range:
    low, high = as_range(owner, "ratio", ratio)
    if not (low > 0 and math.isfinite(high)):
        raise ValueError(f"{type(owner).__name__}: expected a positive ratio, but got {ratio}")
    return ratio


class RandomResizedCrop(_Crop):
    """Resizes a random crop, whose share of the area is in `scale` and width/height in `ratio`."""

    def __init__(
        self,
        size: Size,
        scale: Range = (0.08, 1.0),
        ratio: Range = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size)
        as_range(self, "scale", scale, least=0)
        self.scale, self.ratio = scale, _as_ratio(self, ratio)
        self.interpolation, self.antialias = self._plait_interpolation(interpolation), antialias

    @staticmethod
    def get_params(img: Img, scale: Range, ratio: Range) -> tuple[int, int, int, int]:
        """(top, left, height, width). After ten draws that do not fit, the crop is central."""
        return _vision.draw_resized_crop(*height_and_width("RandomResizedCrop", img), scale, ratio)

    def forward(self, img: Img) -> Img:
        crop = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *crop, self.size, self.interpolation, self.antialias)


class RandomHorizontalFlip(Sometimes):
    """With probability `p` swaps left and right."""

    def _plait_change(self, img: Img) -> Img:
        return F.hflip(img)


class RandomVerticalFlip(Sometimes):
    """With probability `p` swaps top and bottom."""

    def _plait_change(self, img: Img) -> Img:
        return F.vflip(img)


def draw_erasure(
    dimensions: Sequence[int], scale: Range, ratio: Range, value: float | Sequence[float] | None
) -> tuple[int, int, int, int, Tensor] | None:
    """The arguments of `functional.erase` for (C, H, W), unless ten draws do not fit."""
    channels, rows, columns = dimensions
    for _ in range(10):
        area = rows * columns * uniform(*scale)
        slant = math.exp(uniform(*map(math.log, ratio)))
        height, width = round(math.sqrt(area * slant)), round(math.sqrt(area / slant))
        if height < rows and width < columns:
            if value is None:
                patch = plait.randn(channels, height, width, device="cpu")
            else:
                color = fill_per_channel("RandomErasing", value, channels)
                patch = plait.tensor(color, dtype=plait.float64, device="cpu")[:, None, None]
            return below(rows - height + 1), below(columns - width + 1), height, width, patch
    return None


class RandomErasing(Sometimes):
    """With probability `p` overwrites a rectangle of a tensor (arXiv:1708.04896).

    Its share of the area is in `scale`, and its height / width in `ratio`. `value` is a number, one
    for each channel, or "random" for normal noise.
    """

    def __init__(
        self,
        p: float = 0.5,
        scale: Range = (0.02, 0.33),
        ratio: Range = (0.3, 3.3),
        value: float | Sequence[float] | str = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: expected numbers or 'random', but got {value!r}")
        as_range(self, "scale", scale, 0, 1)
        self.scale, self.ratio = scale, _as_ratio(self, ratio)
        self.value, self.inplace = value, inplace

    @staticmethod
    def get_params(
        img: Tensor, scale: Range, ratio: Range, value: float | Sequence[float] | None = None
    ) -> tuple[int, int, int, int, Tensor]:
        """The arguments of `functional.erase`. After ten draws that do not fit, they do nothing."""
        dimensions = F.get_dimensions(img)
        drawn = draw_erasure(dimensions, scale, ratio, value)
        if drawn is None:
            return 0, 0, dimensions[1], dimensions[2], img.clone()
        patch = drawn[4].to(img.device) if value is None else drawn[4].to(img)
        return *drawn[:4], patch

    def _plait_change(self, img: Img) -> Img:
        if not isinstance(img, Tensor):
            raise TypeError(
                f"RandomErasing: expected a tensor, as from ToTensor, but got {type(img).__name__}"
            )
        value = None if isinstance(self.value, str) else self.value
        return F.erase(img, *self.get_params(img, self.scale, self.ratio, value), self.inplace)
