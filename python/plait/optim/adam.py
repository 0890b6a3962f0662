"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["Adam", "AdamW"]


class Adam(_NativeOptimizer):
    """Adam, in one pass over each parameter and its moments.

    `foreach` and `fused` are speed hints, and change nothing.
    """

    _plait_rule = _C._UpdateRule.named("Adam")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float | Tensor, float | Tensor] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        amsgrad: bool = _plait_rule.defaults["amsgrad"],
        *,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = _plait_rule.defaults["decoupled_weight_decay"],
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters, instead of adding to their gradients."""

    _plait_rule = _C._UpdateRule.named("AdamW")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float | Tensor, float | Tensor] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        amsgrad: bool = _plait_rule.defaults["amsgrad"],
        *,
        maximize: bool = _plait_rule.defaults["maximize"],
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
