"""Instance normalization layers."""

from __future__ import annotations

import warnings

from plait import _C, Tensor
from plait.nn import functional as F
from plait.nn.modules._arguments import Device, DType
from plait.nn.modules.batchnorm import _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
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
        has_batch, from_input, momentum, warning = _C._plan_instance_norm(
            self._plait_settings(),
            type(self).__name__,
            self._plait_ranks[0],
            input.shape,
            int(self.num_features),
            bool(self.affine),
        )
        if warning:
            warnings.warn(warning, stacklevel=2)
        output = F.instance_norm(
            input if has_batch else input.unsqueeze(0),
            self.running_mean,
            self.running_var,
            self.weight,
            self.bias,
            from_input,
            momentum,
            self.eps,
        )
        return output if has_batch else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, L) or (C, L)."""

    _plait_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, H, W) or (C, H, W)."""

    _plait_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, D, H, W) or (C, D, H, W)."""

    _plait_ranks = (4, 5)
