"""The older names of `interpolate`."""

from __future__ import annotations

from collections.abc import Sequence

from plait._C import Tensor
from plait._functional_ops import interpolate

__all__ = ["upsample", "upsample_bilinear", "upsample_nearest"]


_Sizes = int | Sequence[int] | None
_Factors = float | Sequence[float] | None


def upsample(
    input: Tensor,
    size: _Sizes = None,
    scale_factor: _Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: _Sizes = None, scale_factor: _Factors = None) -> Tensor:
    """`interpolate` in mode "nearest"."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: _Sizes = None, scale_factor: _Factors = None) -> Tensor:
    """`interpolate` in mode "bilinear", with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", align_corners=True)
