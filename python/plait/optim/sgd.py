"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["SGD"]


class SGD(_NativeOptimizer):
    """Gradient descent with optional momentum, in one pass over each parameter.

    `foreach` and `fused` are speed hints, and change nothing.
    """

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

    def _check_group(self, group: dict[str, Any]) -> None:
        _C._sgd_check(group)

    def _step_group(self, group: dict[str, Any]) -> None:
        _C._sgd_step(group, self.state)
