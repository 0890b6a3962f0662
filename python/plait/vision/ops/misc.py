"""Small blocks that many models share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import plait
from plait import Tensor, nn

__all__ = [
    "MLP",
    "Conv2dNormActivation",
    "Conv3dNormActivation",
    "FrozenBatchNorm2d",
    "Permute",
    "SqueezeExcitation",
]

Layer = Callable[..., nn.Module]
_Sizes = int | tuple[int, ...]


class FrozenBatchNorm2d(nn.Module):
    """A `BatchNorm2d` that never learns: its statistics, weight and bias are all buffers."""

    weight: Tensor
    bias: Tensor
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, num_features: int, eps: float = 1e-5) -> None:
        super().__init__()
        self.eps = eps
        for name, value in (("weight", 1), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            self.register_buffer(name, plait.full((num_features,), float(value)))

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # So that the state of a BatchNorm2d fits.
        state_dict.pop(f"{prefix}num_batches_tracked", None)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def forward(self, x: Tensor) -> Tensor:
        scale = self.weight * (self.running_var + self.eps).rsqrt()
        shift = self.bias - self.running_mean * scale
        return plait.addcmul(shift.view(1, -1, 1, 1), x, scale.view(1, -1, 1, 1))

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, eps={self.eps}"


def _inplace_option(inplace: bool | None) -> dict[str, bool]:
    """None leaves it out, for layers that have no such option."""
    return {} if inplace is None else {"inplace": inplace}


def _half_of(kernel_size: _Sizes, dilation: _Sizes, rank: int) -> tuple[int, ...]:
    sizes, steps = ((x,) * rank if isinstance(x, int) else x for x in (kernel_size, dilation))
    return tuple((size - 1) // 2 * step for size, step in zip(sizes, steps, strict=True))


class _ConvNormActivation(nn.Sequential):
    _plait_rank: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes,
        padding: _Sizes | str | None,
        groups: int,
        norm_layer: Layer | None,
        activation_layer: Layer | None,
        dilation: _Sizes,
        inplace: bool | None,
        bias: bool | None,
    ) -> None:
        if padding is None:
            padding = _half_of(kernel_size, dilation, self._plait_rank)
        has_bias = norm_layer is None if bias is None else bias
        conv: Layer = nn.Conv2d if self._plait_rank == 2 else nn.Conv3d
        super().__init__(
            conv(
                in_channels, out_channels, kernel_size, stride, padding, dilation, groups, has_bias
            )
        )
        if norm_layer is not None:
            self.append(norm_layer(out_channels))
        if activation_layer is not None:
            self.append(activation_layer(**_inplace_option(inplace)))
        self.out_channels = out_channels


class Conv2dNormActivation(_ConvNormActivation):
    """A convolution, a norm and an activation. Either of the last two may be None.

    By default the padding keeps the size, and there is a bias only if there is no norm.
    """

    _plait_rank = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes = 3,
        stride: _Sizes = 1,
        padding: _Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Layer | None = nn.BatchNorm2d,
        activation_layer: Layer | None = nn.ReLU,
        dilation: _Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, padding, groups
        super().__init__(*shape, norm_layer, activation_layer, dilation, inplace, bias)


class Conv3dNormActivation(_ConvNormActivation):
    """`Conv2dNormActivation` for volumes."""

    _plait_rank = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes = 3,
        stride: _Sizes = 1,
        padding: _Sizes | str | None = None,
        groups: int = 1,
        norm_layer: Layer | None = nn.BatchNorm3d,
        activation_layer: Layer | None = nn.ReLU,
        dilation: _Sizes = 1,
        inplace: bool | None = True,
        bias: bool | None = None,
    ) -> None:
        shape = in_channels, out_channels, kernel_size, stride, padding, groups
        super().__init__(*shape, norm_layer, activation_layer, dilation, inplace, bias)


class SqueezeExcitation(nn.Module):
    """Scales each channel by a learned function of all channels' means (arXiv:1709.01507)."""

    def __init__(
        self,
        input_channels: int,
        squeeze_channels: int,
        activation: Layer = nn.ReLU,
        scale_activation: Layer = nn.Sigmoid,
    ) -> None:
        super().__init__()
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc1 = nn.Conv2d(input_channels, squeeze_channels, 1)
        self.fc2 = nn.Conv2d(squeeze_channels, input_channels, 1)
        self.activation, self.scale_activation = activation(), scale_activation()

    def forward(self, input: Tensor) -> Tensor:
        squeezed = self.activation(self.fc1(self.avgpool(input)))
        scale: Tensor = self.scale_activation(self.fc2(squeezed))
        return input * scale


class MLP(nn.Sequential):
    """A linear layer and a dropout for each of `hidden_channels`.

    All but the last have the norm and the activation between those two.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: Sequence[int],
        norm_layer: Layer | None = None,
        activation_layer: Layer | None = nn.ReLU,
        inplace: bool | None = None,
        bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if not hidden_channels:
            raise ValueError("MLP: expected at least one of hidden_channels, but got none")
        options = _inplace_option(inplace)
        for depth, width in enumerate(hidden_channels, 1):
            self.append(nn.Linear(in_channels, width, bias))
            is_hidden, in_channels = depth < len(hidden_channels), width
            if is_hidden and norm_layer is not None:
                self.append(norm_layer(width))
            if is_hidden and activation_layer is not None:
                self.append(activation_layer(**options))
            self.append(nn.Dropout(dropout, **options))


class Permute(nn.Module):
    """`permute` as a layer."""

    def __init__(self, dims: Sequence[int]) -> None:
        super().__init__()
        self.dims = dims

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.dims)
