"""Layers that communicate with other ranks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import plait
from plait import _C, Tensor
from plait.nn.modules._arguments import Device, DType, settings
from plait.nn.modules.batchnorm import _BatchNorm
from plait.nn.modules.module import Module

if TYPE_CHECKING:
    from plait.distributed._groups import GroupLike

__all__ = ["NeighborExchange", "SyncBatchNorm"]


class SyncBatchNorm(_BatchNorm):
    """Batch norm of (N, C, ...) whose training statistics cover the batches of the whole group."""

    _plait_ranks = (2, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: GroupLike = None,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _plait_normalize(
        self,
        input: Tensor,
        mean: Tensor | None,
        var: Tensor | None,
        from_batch: bool,
        momentum: float,
    ) -> Tensor:
        if not self.training:
            return super()._plait_normalize(input, mean, var, from_batch, momentum)
        group = plait.distributed._groups.native("SyncBatchNorm", self.process_group)
        return _C._sync_batch_norm(
            input, mean, var, self.weight, self.bias, momentum, self.eps, group
        )

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: GroupLike = None) -> Module:
        """The module with each batch norm replaced by one of these that takes over its tensors."""
        if isinstance(module, _BatchNorm):
            options = (module.eps, module.momentum, module.affine, module.track_running_stats)
            layer = cls(module.num_features, *options, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(layer, name, getattr(module, name))
            return layer
        for name, child in list(module._modules.items()):
            if child is not None:
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module


class NeighborExchange(Module):
    """Surrounds an (N, C, H, W) tensor with strips from other ranks.

    See `plait.distributed.neighbor_exchange`.
    """

    def __init__(
        self,
        send_rank_ids: list[int],
        send_lens: list[int],
        recv_rank_ids: list[int],
        recv_lens: list[int],
        data_format: str = "NCHW",
        group: GroupLike = None,
    ) -> None:
        super().__init__()
        lists = (send_rank_ids, send_lens, recv_rank_ids, recv_lens)
        plait.distributed._neighbors.checked_neighbors(lists, data_format, group)
        self.send_rank_ids, self.send_lens, self.recv_rank_ids, self.recv_lens = map(list, lists)
        self.data_format = data_format
        self.group = group

    def forward(self, *inputs: Any) -> Tensor:
        if len(inputs) != 1:
            raise ValueError(
                f"neighbor_exchange: expected exactly one input, but got {len(inputs)}"
            )
        lists = (self.send_rank_ids, self.send_lens, self.recv_rank_ids, self.recv_lens)
        return plait.distributed.neighbor_exchange(inputs[0], *lists, self.data_format, self.group)

    def extra_repr(self) -> str:
        return settings(self, "send_rank_ids", "send_lens", "recv_rank_ids", "recv_lens")
