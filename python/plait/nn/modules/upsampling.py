"""Layers that resize images."""

from __future__ import annotations

from collections.abc import Sequence

from plait import Tensor
from plait.nn import functional as F
from plait.nn.modules._arguments import Sizes, settings
from plait.nn.modules.module import Module

__all__ = ["Upsample", "UpsamplingBilinear2d", "UpsamplingNearest2d"]

_Factors = float | Sequence[float] | None


class Upsample(Module):
    """Resizes the spatial dimensions of (N, C, ...); see `functional.interpolate`."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: _Factors = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size = size
        self.scale_factor: _Factors = None
        if isinstance(scale_factor, Sequence):
            self.scale_factor = tuple(float(factor) for factor in scale_factor)
        elif scale_factor is not None:
            self.scale_factor = float(scale_factor)
        self.mode = mode
        self.align_corners = align_corners
        self.recompute_scale_factor = recompute_scale_factor

    def forward(self, input: Tensor) -> Tensor:
        sampling = (self.mode, self.align_corners, self.recompute_scale_factor)
        return F.interpolate(input, self.size, self.scale_factor, *sampling)

    def extra_repr(self) -> str:
        target = settings(self, "size" if self.scale_factor is None else "scale_factor")
        return f"{target}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    """`Upsample` in mode "nearest"."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    """`Upsample` in mode "bilinear", with aligned corners."""

    def __init__(self, size: Sizes | None = None, scale_factor: _Factors = None) -> None:
        super().__init__(size, scale_factor, "bilinear", align_corners=True)
