"""Folds a batch norm in evaluation mode into the layer before it."""

from __future__ import annotations

import copy
from typing import TypeVar

import plait
from plait import Tensor
from plait.nn.modules.batchnorm import _BatchNorm
from plait.nn.modules.conv import _ConvNd
from plait.nn.modules.linear import Linear
from plait.nn.parameter import Parameter

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

_ConvT = TypeVar("_ConvT", bound=_ConvNd)
_LinearT = TypeVar("_LinearT", bound=Linear)
# The running mean and variance, eps, the weight and the bias.
_Norm = tuple[Tensor, Tensor, float, Tensor | None, Tensor | None]


def _folded(
    op: str, weight: Tensor, bias: Tensor | None, norm: _Norm, transposed_groups: int | None = None
) -> tuple[Parameter, Parameter]:
    mean, variance, eps, gain, shift = norm
    outputs = weight.shape[1] * transposed_groups if transposed_groups else weight.shape[0]
    if mean.numel() not in (1, outputs):
        raise ValueError(f"{op}: expected a norm of {outputs} features, but got {mean.numel()}")
    with plait.no_grad():
        scale = ((variance + eps).rsqrt() * (1 if gain is None else gain)).expand(outputs)
        offset = ((0 if bias is None else bias) - mean) * scale + (0 if shift is None else shift)
        # A transposed weight has its inputs first, and then the outputs of one group.
        leading = (transposed_groups, 1, -1) if transposed_groups else (1, -1, 1)
        scale = scale.reshape(*leading, *[1] * (weight.dim() - 2))
        scaled = (weight.unflatten(0, (leading[0], -1)) * scale).flatten(0, 1)
    model = weight if bias is None else bias
    return (
        Parameter(scaled.to(weight.dtype), weight.requires_grad),
        Parameter(offset.to(model.dtype), model.requires_grad),
    )


def _norm_after(op: str, layer: _ConvNd | Linear, bn: _BatchNorm) -> _Norm:
    if layer.training or bn.training:
        raise AssertionError(f"{op}: expected modules in eval mode, but got one that is training")
    if bn.running_mean is None or bn.running_var is None:
        raise AssertionError(f"{op}: expected a norm with running statistics, but got one without")
    if not isinstance(layer._parameters.get("weight"), Parameter):
        raise ValueError(
            f"{op}: expected a plain weight, but got one that is pruned or parametrized; remove "
            "that first"
        )
    return bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias


def fuse_conv_bn_eval(conv: _ConvT, bn: _BatchNorm, transpose: bool = False) -> _ConvT:
    """A copy of `conv` that computes `bn(conv(x))`. It needs no `transpose`."""
    op = "fuse_conv_bn_eval"
    if transpose and not conv.transposed:
        raise ValueError(f"{op}: expected a transposed convolution, but got {conv._get_name()}")
    norm, groups = _norm_after(op, conv, bn), conv.groups if conv.transposed else None
    fused = copy.deepcopy(conv)
    fused.weight, fused.bias = _folded(op, conv.weight, conv.bias, norm, groups)
    return fused


def fuse_linear_bn_eval(linear: _LinearT, bn: _BatchNorm) -> _LinearT:
    """A copy of `linear` that computes `bn(linear(x))`."""
    op = "fuse_linear_bn_eval"
    norm = _norm_after(op, linear, bn)
    fused = copy.deepcopy(linear)
    fused.weight, fused.bias = _folded(op, linear.weight, linear.bias, norm)
    return fused


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of `fuse_conv_bn_eval`. `transpose` is for a transposed convolution."""
    groups = max(1, bn_rm.numel() // conv_w.shape[1]) if transpose else None
    return _folded(
        "fuse_conv_bn_weights", conv_w, conv_b, (bn_rm, bn_rv, bn_eps, bn_w, bn_b), groups
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of `fuse_linear_bn_eval`."""
    return _folded("fuse_linear_bn_weights", linear_w, linear_b, (bn_rm, bn_rv, bn_eps, bn_w, bn_b))
