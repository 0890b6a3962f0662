"""Resizing, padding, cropping, flipping and erasing. Sizes are (height, width).

A `fill` may be a dict with a value for each class, such as `{Image: 128, "others": 0}`.
"""

from __future__ import annotations

from typing import Any

from plait import _vision
from plait.vision import transforms as v1
from plait.vision.transforms._geometry import draw_erasure
from plait.vision.transforms.functional import InterpolationMode
from plait.vision.transforms.functional._geometry import Size
from plait.vision.transforms.functional._image import Interpolation
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import query_chw, query_size
from plait.vision.transforms.v2._transform import Params, Sometimes, Transform, fill_for
from plait.vision.tv_tensors import BoundingBoxes, Mask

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

# The crops and flips draw as their first versions do, so that the native loader serves both.

_CROP = ("top", "left", "height", "width")


class Resize(Transform, v1.Resize):
    """Resizes to (height, width), or so the short side is `size` and the long <= `max_size`.

    If `size` is None, the long side becomes `max_size`.
    """

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        checked: Any = max_size if size is None else size
        super().__init__(checked, interpolation, max_size, antialias)
        self.size: Any = size

    def transform(self, inpt: Any, params: Params) -> Any:
        settings = self.size, self.interpolation, self.max_size, self.antialias
        return self._call_kernel(F.resize, inpt, *settings)


class Pad(Transform, v1.Pad):
    """Pads as `functional.pad` does."""

    def transform(self, inpt: Any, params: Params) -> Any:
        fill = fill_for(self.fill, inpt)
        return self._call_kernel(F.pad, inpt, self.padding, fill, self.padding_mode)


class CenterCrop(Transform, v1.CenterCrop):
    """The middle. An image that is too small is surrounded by zeros."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.center_crop, inpt, self.size)


class FiveCrop(Transform, v1.FiveCrop):
    """Makes each image a tuple of its four corners and its middle."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, BoundingBoxes, Mask)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.five_crop, inpt, self.size)


class TenCrop(Transform, v1.TenCrop):
    """`FiveCrop` of each image, then of its mirror image."""

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, BoundingBoxes, Mask)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.ten_crop, inpt, self.size, self.vertical_flip)


class RandomCrop(Transform, v1.RandomCrop):
    """A crop from anywhere in the padded image.

    `pad_if_needed` adds what the image is short of to both of its sides.
    """

    def make_params(self, flat_inputs: list[Any]) -> Params:
        paddings, padded_size = self._plait_paddings(*query_size(flat_inputs))
        corner = _vision.draw_crop(*padded_size, *self.size)
        return dict(zip(_CROP, (*corner, *self.size), strict=True), paddings=paddings)

    def transform(self, inpt: Any, params: Params) -> Any:
        fill = fill_for(self.fill, inpt)
        for padding in params["paddings"]:
            inpt = self._call_kernel(F.pad, inpt, padding, fill, self.padding_mode)
        return self._call_kernel(F.crop, inpt, *(params[name] for name in _CROP))


class RandomResizedCrop(Transform, v1.RandomResizedCrop):
    """Resizes a random crop, whose share of the area is in `scale` and width/height in `ratio`."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        crop = _vision.draw_resized_crop(*query_size(flat_inputs), self.scale, self.ratio)
        return dict(zip(_CROP, crop, strict=True))

    def transform(self, inpt: Any, params: Params) -> Any:
        settings = {"interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(F.resized_crop, inpt, **params, size=self.size, **settings)


class RandomHorizontalFlip(Sometimes, v1.RandomHorizontalFlip):
    """With probability `p` swaps left and right."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.horizontal_flip, inpt)


class RandomVerticalFlip(Sometimes, v1.RandomVerticalFlip):
    """With probability `p` swaps top and bottom."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.vertical_flip, inpt)


class RandomErasing(Sometimes, v1.RandomErasing):
    """With probability `p` overwrites a rectangle (arXiv:1708.04896). Masks and boxes stay.

    Its share of the area is in `scale`, and its height / width in `ratio`. `value` is a number, one
    for each channel, or "random" for normal noise.
    """

    def make_params(self, flat_inputs: list[Any]) -> Params:
        value = None if isinstance(self.value, str) else self.value
        drawn = draw_erasure(query_chw(flat_inputs), self.scale, self.ratio, value)
        return dict(zip("ijhwv", drawn, strict=True)) if drawn else {}

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.erase, inpt, **params, inplace=self.inplace) if params else inpt
