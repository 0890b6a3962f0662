"""Optimizers beyond SGD and Adam, which adapt their steps to each element's past gradients.

Each makes one pass over a parameter and its state. `foreach` and `fused` are speed hints, and
change nothing.
"""

from __future__ import annotations

import plait
from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["Adadelta", "Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop"]


class RMSprop(_NativeOptimizer):
    """Divides by the root of a moving mean of squared gradients."""

    _plait_rule = _C._UpdateRule.named("RMSprop")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        alpha: float = _plait_rule.defaults["alpha"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        momentum: float = _plait_rule.defaults["momentum"],
        centered: bool = _plait_rule.defaults["centered"],
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)


class Adagrad(_NativeOptimizer):
    """Divides by the root of the sum of all squared gradients."""

    _plait_rule = _C._UpdateRule.named("Adagrad")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        lr_decay: float = _plait_rule.defaults["lr_decay"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        initial_accumulator_value: float = _plait_rule.defaults["initial_accumulator_value"],
        eps: float = _plait_rule.defaults["eps"],
        foreach: bool | None = None,
        *,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults)
        # As in PyTorch, the state exists before the first step.
        for group in self.param_groups:
            for param in group["params"]:
                total = plait.full_like(param, group["initial_accumulator_value"])
                if total.is_complex():
                    total.imag.copy_(total.real)
                step = plait.zeros((), dtype=plait.float32, device="cpu")
                self.state[param] = {"step": step, "sum": total}


class Adadelta(_NativeOptimizer):
    """Scales gradients by the ratio of recent steps to recent gradients."""

    _plait_rule = _C._UpdateRule.named("Adadelta")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        rho: float = _plait_rule.defaults["rho"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)


class Adamax(_NativeOptimizer):
    """Adam with a decaying maximum in place of the second moment."""

    _plait_rule = _C._UpdateRule.named("Adamax")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float, float] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        foreach: bool | None = None,
        *,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)


class NAdam(_NativeOptimizer):
    """Adam with Nesterov's momentum."""

    _plait_rule = _C._UpdateRule.named("NAdam")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float, float] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        momentum_decay: float = _plait_rule.defaults["momentum_decay"],
        decoupled_weight_decay: bool = _plait_rule.defaults["decoupled_weight_decay"],
        *,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)


class RAdam(_NativeOptimizer):
    """Adam that uses the second moment only as far as its estimate can be trusted."""

    _plait_rule = _C._UpdateRule.named("RAdam")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float, float] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        decoupled_weight_decay: bool = _plait_rule.defaults["decoupled_weight_decay"],
        *,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)
