"""Layers that add a border. `padding` is (before, after) for each dimension, the last first."""

from __future__ import annotations

from plait import Tensor
from plait.nn import functional as F
from plait.nn.modules._arguments import Sizes, per_dimension, settings
from plait.nn.modules.module import Module

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _Pad(Module):
    _plait_mode: str
    _plait_dimensions: int

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_dimension(padding, 2 * self._plait_dimensions)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._plait_mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class _ZeroPad(_ConstantPad):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class _CircularPad(_Pad):
    _plait_mode = "circular"

    def forward(self, input: Tensor) -> Tensor:
        if input.dim() - self._plait_dimensions not in (1, 2):
            raise ValueError(
                f"{self._get_name()}: expected a {self._plait_dimensions + 1}-D or "
                f"{self._plait_dimensions + 2}-D input, but got shape {list(input.shape)}"
            )
        return super().forward(input)


class ConstantPad1d(_ConstantPad):
    """Pads the last dimension with `value`."""

    _plait_dimensions = 1


class ConstantPad2d(_ConstantPad):
    """Pads the last two dimensions with `value`."""

    _plait_dimensions = 2


class ConstantPad3d(_ConstantPad):
    """Pads the last three dimensions with `value`."""

    _plait_dimensions = 3


class ZeroPad1d(_ZeroPad, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPad, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPad, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class ReflectionPad1d(_Pad):
    """Pads the last dimension with a mirror image that leaves out the edge."""

    _plait_mode = "reflect"
    _plait_dimensions = 1


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with a mirror image that leaves out the edge."""

    _plait_mode = "reflect"
    _plait_dimensions = 2


class ReflectionPad3d(_Pad):
    """Pads the last three dimensions with a mirror image that leaves out the edge."""

    _plait_mode = "reflect"
    _plait_dimensions = 3


class ReplicationPad1d(_Pad):
    """Pads the last dimension with copies of the edge."""

    _plait_mode = "replicate"
    _plait_dimensions = 1


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions with copies of the edge."""

    _plait_mode = "replicate"
    _plait_dimensions = 2


class ReplicationPad3d(_Pad):
    """Pads the last three dimensions with copies of the edge."""

    _plait_mode = "replicate"
    _plait_dimensions = 3


class CircularPad1d(_CircularPad):
    """Pads the last dimension with the opposite end."""

    _plait_dimensions = 1


class CircularPad2d(_CircularPad):
    """Pads the last two dimensions with the opposite end."""

    _plait_dimensions = 2


class CircularPad3d(_CircularPad):
    """Pads the last three dimensions with the opposite end."""

    _plait_dimensions = 3
