"""Batch normalization layers."""

from __future__ import annotations

from typing import ClassVar

import plait
from plait import _C, Tensor
from plait.nn import functional as F
from plait.nn import init
from plait.nn.modules._arguments import Device, DType, check_number, check_sizes, settings
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _NormBase(Module):
    """The state of batch norm and instance norm."""

    _version = 2
    # Older checkpoints lack it.
    _plait_optional_state = ("num_batches_tracked",)
    # The least and the greatest rank of an input.
    _plait_ranks: ClassVar[tuple[int, int]]
    weight: Parameter | None
    bias: Parameter | None
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(self, "num_features", num_features)
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats

        def per_channel() -> Tensor:
            return plait.empty(num_features, device=device, dtype=dtype)

        self.register_parameter("weight", Parameter(per_channel()) if affine else None)
        self.register_parameter("bias", Parameter(per_channel()) if affine and bias else None)
        for name in ("running_mean", "running_var"):
            self.register_buffer(name, per_channel() if track_running_stats else None)
        count = plait.zeros((), device=device, dtype=plait.int64)
        self.register_buffer("num_batches_tracked", count if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forgets the batches seen so far."""
        _fill((self.running_mean, 0), (self.running_var, 1), (self.num_batches_tracked, 0))

    def reset_parameters(self) -> None:
        """Returns to the state of a new layer."""
        self.reset_running_stats()
        _fill((self.weight, 1), (self.bias, 0))

    def _check_input_dim(self, input: Tensor) -> None:
        """Subclasses that take other ranks override this, as they do in PyTorch."""
        _C._check_norm_rank(type(self).__name__, *self._plait_ranks, input.dim())

    def _plait_settings(self) -> tuple[bool, bool, float | None]:
        """The members of `NormSettings` in C++."""
        momentum = self.momentum
        if momentum is not None and type(momentum) is not float:
            momentum = check_number(self, "momentum", momentum)
        return bool(self.training), bool(self.track_running_stats), momentum

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, count = self.running_mean, self.running_var, self.num_batches_tracked
        passes_running_stats, from_batch, momentum, counts = _C._plan_batch_norm(
            self._plait_settings(), mean, count
        )
        if not passes_running_stats:
            mean = var = None
        output = self._plait_normalize(input, mean, var, from_batch, momentum)
        if counts and count is not None:
            count.add_(1)
        return output

    def _plait_normalize(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        from_batch: bool,
        momentum: float,
    ) -> Tensor:
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )


def _fill(*targets: tuple[Tensor | None, int]) -> None:
    for tensor, value in targets:
        if tensor is not None:
            init.constant_(tensor, value)


class BatchNorm1d(_BatchNorm):
    """Normalizes each channel of (N, C) or (N, C, L). `momentum=None` averages all batches."""

    _plait_ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalizes each channel of (N, C, H, W). `momentum=None` averages all batches."""

    _plait_ranks = (4, 4)


class BatchNorm3d(_BatchNorm):
    """Normalizes each channel of (N, C, D, H, W). `momentum=None` averages all batches."""

    _plait_ranks = (5, 5)
