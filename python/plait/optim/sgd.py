"""Stochastic gradient descent."""

from __future__ import annotations

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer, _Rule

__all__ = ["SGD"]


class SGD(_NativeOptimizer):
    """Gradient descent with optional momentum, in one pass over each parameter.

    `foreach` and `fused` are speed hints, and change nothing.
    """

    _plait_rule = _Rule(
        _C._sgd_check,
        _C._sgd_step,
        required=("lr", "momentum", "dampening", "weight_decay"),
        buffers=("momentum_buffer",),
    )

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Tensor = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
