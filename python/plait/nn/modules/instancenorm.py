"""Instance normalization layers."""

from __future__ import annotations

import warnings
from typing import ClassVar

from plait import Tensor
from plait.nn import functional as F
from plait.nn.modules._arguments import Device, DType
from plait.nn.modules.batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    _plait_sample_rank: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        rank = self._plait_sample_rank
        if input.dim() not in (rank, rank + 1):
            raise ValueError(
                f"{self._get_name()}: expected {rank}D or {rank + 1}D input, but got "
                f"{input.dim()}D input"
            )
        if input.size(-rank) != self.num_features:
            message = (
                f"{self._get_name()}: expected num_features={self.num_features} channels, but got "
                f"shape {list(input.shape)}"
            )
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=2)
        has_batch = input.dim() > rank
        output = F.instance_norm(
            input if has_batch else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            self.training or not self.track_running_stats,
            self.momentum or 0.0,
            self.eps,
        )
        return output if has_batch else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, L) or (C, L)."""

    _plait_sample_rank = 2


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, H, W) or (C, H, W)."""

    _plait_sample_rank = 3


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, D, H, W) or (C, D, H, W)."""

    _plait_sample_rank = 4
