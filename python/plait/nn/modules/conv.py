"""Convolution layers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import plait
from plait import _C, Tensor
from plait.nn import functional as F
from plait.nn.modules._arguments import (
    Device,
    DType,
    Sizes,
    check_integer,
    check_integers,
    check_sizes,
    per_dimension,
    settings,
)
from plait.nn.modules._by_name import function_of, reset_weight_and_bias
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]


class _ConvNd(Module):
    _plait_dimensions: ClassVar[int]
    _plait_function: ClassVar[str]
    transposed = False
    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: tuple[int, ...] | str,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        """Subclasses written for PyTorch call this, so it takes these arguments."""
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.transposed = transposed
        self.output_padding = output_padding
        self.groups = groups
        self.padding_mode = padding_mode
        _check_settings(self)
        self._reversed_padding_repeated_twice = _sides(self)
        inputs, outputs, count = check_integers(
            self, in_channels=in_channels, out_channels=out_channels, groups=groups
        )
        kernel = [int(size) for size in self.kernel_size]
        shape = _C._conv_weight_shape(
            self._get_name(), inputs, outputs, kernel, count, self.transposed
        )
        self.weight = Parameter(plait.empty(shape, device=device, dtype=dtype))
        self.register_parameter("bias", None)
        if bias:
            self.bias = Parameter(plait.empty(out_channels, device=device, dtype=dtype))
        self.reset_parameters()

    def _plait_geometry(self, *settings: Sizes | str) -> list[Any]:
        """Each setting once for each dimension."""
        count = self._plait_dimensions
        return [each if isinstance(each, str) else per_dimension(each, count) for each in settings]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Pickles of version 0.1.0 lack it.
        vars(self).setdefault("_reversed_padding_repeated_twice", _sides(self))

    def reset_parameters(self) -> None:
        """Draws weight and bias uniformly within 1 / sqrt(fan_in)."""
        reset_weight_and_bias(self.weight, self.bias)

    def extra_repr(self) -> str:
        parts = [f"{self.in_channels}, {self.out_channels}"]
        parts.append(settings(self, "kernel_size", "stride"))
        for name, default in (("padding", 0), ("dilation", 1), ("output_padding", 0)):
            if any(value != default for value in getattr(self, name)):
                parts.append(settings(self, name))
        if self.groups != 1:
            parts.append(settings(self, "groups"))
        if self.bias is None:
            parts.append("bias=False")
        if self.padding_mode != "zeros":
            parts.append(settings(self, "padding_mode"))
        return ", ".join(parts)


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        kernel, step, sides, spread, extra = self._plait_geometry(
            kernel_size, stride, padding, dilation, 0
        )
        rest = (groups, bias, padding_mode, device, dtype)
        super().__init__(
            in_channels, out_channels, kernel, step, sides, spread, False, extra, *rest
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses written for PyTorch call this to convolve with a changed weight."""
        geometry = (self.stride, self.padding, self.dilation, self.groups)
        if self.padding_mode == "zeros":
            return function_of(self)(input, weight, bias, *geometry)
        padded = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
        return function_of(self)(padded, weight, bias, self.stride, 0, *geometry[2:])


class Conv1d(_Conv):
    """A convolution over (N, C, L) or (C, L)."""

    _plait_dimensions = 1
    _plait_function = "conv1d"


class Conv2d(_Conv):
    """A convolution over (N, C, H, W) or (C, H, W)."""

    _plait_dimensions = 2
    _plait_function = "conv2d"


class Conv3d(_Conv):
    """A convolution over (N, C, D, H, W) or (C, D, H, W)."""

    _plait_dimensions = 3
    _plait_function = "conv3d"


class _ConvTransposeNd(_ConvNd):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        kernel, step, sides, spread, extra = self._plait_geometry(
            kernel_size, stride, padding, dilation, output_padding
        )
        rest = (groups, bias, padding_mode, device, dtype)
        super().__init__(in_channels, out_channels, kernel, step, sides, spread, True, extra, *rest)

    def _output_padding(
        self, input: Tensor, output_size: Sequence[int] | None, *geometry: object, **named: object
    ) -> tuple[int, ...]:
        """Subclasses written for PyTorch call this, and pass the layer's own geometry too."""
        return self.output_padding if output_size is None else _reach(self, input, output_size)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` picks one of the sizes that the stride leaves open."""
        extra = self._output_padding(input, output_size)
        geometry = (self.stride, self.padding, extra, self.groups, self.dilation)
        return function_of(self)(input, self.weight, self.bias, *geometry)


class ConvTranspose1d(_ConvTransposeNd):
    """A transposed convolution over (N, C, L) or (C, L)."""

    _plait_dimensions = 1
    _plait_function = "conv_transpose1d"


class ConvTranspose2d(_ConvTransposeNd):
    """A transposed convolution over (N, C, H, W) or (C, H, W)."""

    _plait_dimensions = 2
    _plait_function = "conv_transpose2d"


class ConvTranspose3d(_ConvTransposeNd):
    """A transposed convolution over (N, C, D, H, W) or (C, D, H, W)."""

    _plait_dimensions = 3
    _plait_function = "conv_transpose3d"


def _sides(layer: _ConvNd) -> list[int]:
    """The padding as `F.pad` takes it."""
    if isinstance(layer.padding, str):
        spans = zip(layer.dilation, layer.kernel_size, strict=True)
        totals = [step * (size - 1) * (layer.padding == "same") for step, size in spans]
    else:
        totals = [2 * side for side in layer.padding]
    return [side for total in totals[::-1] for side in (total // 2, total - total // 2)]


def _check_settings(layer: _ConvNd) -> None:
    name = layer._get_name()
    check_sizes(layer, "in_channels", layer.in_channels)
    check_sizes(layer, "out_channels", layer.out_channels)
    check_sizes(layer, "kernel_size", *layer.kernel_size)
    if isinstance(layer.padding, str):
        if layer.transposed:
            raise ValueError(f"{name}: expected numbers as padding, but got '{layer.padding}'")
        if layer.padding not in ("same", "valid"):
            raise ValueError(
                f"{name}: expected padding 'same', 'valid' or numbers, but got '{layer.padding}'"
            )
        if layer.padding == "same":
            _C._check_same_padding(name, [check_integer(layer, "stride", s) for s in layer.stride])
    modes = ["zeros"] if layer.transposed else ["zeros", "reflect", "replicate", "circular"]
    if layer.padding_mode not in modes:
        raise ValueError(
            f"{name}: expected a padding_mode among {modes}, but got '{layer.padding_mode}'"
        )


def _reach(layer: _ConvTransposeNd, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
    """The output padding that gives `output_size`."""
    count = layer._plait_dimensions
    if len(output_size) not in (count, input.dim()):
        raise ValueError(
            f"{layer._get_name()}: expected an output_size of {count} or {input.dim()} "
            f"elements, but got {list(output_size)}"
        )
    geometry = zip(layer.stride, layer.padding, layer.dilation, layer.kernel_size, strict=True)
    extra = []
    for axis, (stride, padding, dilation, kernel) in enumerate(geometry, -count):
        least = (input.shape[axis] - 1) * stride - 2 * padding + dilation * (kernel - 1) + 1
        if not least <= output_size[axis] < least + stride:
            raise ValueError(
                f"{layer._get_name()}: expected an output size from {least} to "
                f"{least + stride - 1} in dimension {axis}, but got {output_size[axis]}"
            )
        extra.append(output_size[axis] - least)
    return tuple(extra)
