"""The random changes of scale that detectors are trained with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait.vision.transforms._base import Range, as_probability, as_range, below, uniform
from plait.vision.transforms.functional import InterpolationMode
from plait.vision.transforms.functional._geometry import as_size
from plait.vision.transforms.functional._image import Interpolation, named_interpolation
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import query_size
from plait.vision.transforms.v2._transform import Fills, Params, Sometimes, Transform, fill_for

__all__ = ["RandomResize", "RandomShortestSize", "RandomZoomOut", "ScaleJitter"]


class _RandomSize(Transform):
    def __init__(self, interpolation: Interpolation, antialias: bool | None) -> None:
        super().__init__()
        self.interpolation, self.antialias = named_interpolation(interpolation), antialias

    def transform(self, inpt: Any, params: Params) -> Any:
        settings = {"interpolation": self.interpolation, "antialias": self.antialias}
        return self._call_kernel(F.resize, inpt, **params, **settings)


def _scaled(size: tuple[int, int], factor: float) -> Params:
    return {"size": [max(int(length * factor), 1) for length in size]}


class ScaleJitter(_RandomSize):
    """Scales to fit `target_size`, and then by a factor from `scale_range` (arXiv:2012.07177).

    As in torchvision, `target_size` is (width, height).
    """

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Range = (0.1, 2.0),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.target_size = as_size("ScaleJitter", target_size)
        self.scale_range = as_range(self, "scale_range", scale_range, 0)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        height, width = size = query_size(flat_inputs)
        fit = min(self.target_size[0] / width, self.target_size[1] / height)
        return _scaled(size, fit * uniform(*self.scale_range))


class RandomShortestSize(_RandomSize):
    """Scales the short side to one of `min_size`, or less if the long would exceed `max_size`."""

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        self.min_size = [min_size] if isinstance(min_size, int) else list(min_size)
        if min(self.min_size, default=0) < 1 or (max_size is not None and max_size < 1):
            raise ValueError(
                f"RandomShortestSize: expected positive sizes, but got {min_size} and {max_size}"
            )
        self.max_size = max_size

    def make_params(self, flat_inputs: list[Any]) -> Params:
        size = query_size(flat_inputs)
        factor = self.min_size[below(len(self.min_size))] / min(size)
        if self.max_size is not None:
            factor = min(factor, self.max_size / max(size))
        return _scaled(size, factor)


class RandomResize(_RandomSize):
    """Scales the short side to a length from `min_size` up to, but without, `max_size`."""

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(interpolation, antialias)
        if not 0 < min_size < max_size:
            raise ValueError(
                f"RandomResize: expected 0 < min_size < max_size, but got {min_size} and {max_size}"
            )
        self.min_size, self.max_size = min_size, max_size

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"size": [self.min_size + below(self.max_size - self.min_size)]}


class RandomZoomOut(Sometimes):
    """With probability `p` puts the image anywhere on a canvas `side_range` times as wide."""

    def __init__(self, fill: Fills = 0, side_range: Range = (1.0, 4.0), p: float = 0.5) -> None:
        super().__init__()
        self.fill, self.side_range = fill, as_range(self, "side_range", side_range, 1)
        self.p = as_probability(self, p)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        factor = uniform(*self.side_range)
        down, across = (int(length * factor) - length for length in query_size(flat_inputs))
        left, top = int(uniform(0, across)), int(uniform(0, down))
        return {"padding": [left, top, across - left, down - top]}

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.pad, inpt, **params, fill=fill_for(self.fill, inpt))
