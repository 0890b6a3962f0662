"""Stochastic gradient descent."""

from __future__ import annotations

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["SGD"]


class SGD(_NativeOptimizer):
    """Gradient descent with optional momentum, in one pass over each parameter.

    `foreach` and `fused` are speed hints, and change nothing.
    """

    _plait_rule = _C._UpdateRule.named("SGD")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        momentum: float = _plait_rule.defaults["momentum"],
        dampening: float = _plait_rule.defaults["dampening"],
        weight_decay: float | Tensor = _plait_rule.defaults["weight_decay"],
        nesterov: bool = _plait_rule.defaults["nesterov"],
        *,
        maximize: bool = _plait_rule.defaults["maximize"],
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
