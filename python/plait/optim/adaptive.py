"""Optimizers beyond SGD and Adam, which adapt their steps to each element's past gradients.

Each makes one pass over a parameter and its state. `foreach` and `fused` are speed hints, and
change nothing.
"""

from __future__ import annotations

import plait
from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer, _Rule

__all__ = ["Adadelta", "Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop"]


class RMSprop(_NativeOptimizer):
    """Divides by the root of a moving mean of squared gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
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

    _plait_rule = _Rule(
        _C._rmsprop_check,
        _C._rmsprop_step,
        required=("lr", "alpha", "eps", "weight_decay"),
        buffers=("square_avg", "momentum_buffer", "grad_avg"),
    )


class Adagrad(_NativeOptimizer):
    """Divides by the root of the sum of all squared gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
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
                step = plait.zeros((), dtype=plait.float32, device="cpu")
                self.state[param] = {"step": step, "sum": total}

    _plait_rule = _Rule(
        _C._adagrad_check,
        _C._adagrad_step,
        required=("lr", "lr_decay", "eps", "weight_decay"),
        buffers=("sum",),
    )


class Adadelta(_NativeOptimizer):
    """Scales gradients by the ratio of recent steps to recent gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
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

    _plait_rule = _Rule(
        _C._adadelta_check,
        _C._adadelta_step,
        required=("lr", "rho", "eps", "weight_decay"),
        buffers=("square_avg", "acc_delta"),
    )


class Adamax(_NativeOptimizer):
    """Adam with a decaying maximum in place of the second moment."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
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

    _plait_rule = _Rule(
        _C._adamax_check,
        _C._adamax_step,
        required=("lr", "betas", "eps", "weight_decay"),
        buffers=("exp_avg", "exp_inf"),
    )


class NAdam(_NativeOptimizer):
    """Adam with Nesterov's momentum."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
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

    _plait_rule = _Rule(
        _C._nadam_check,
        _C._nadam_step,
        required=("lr", "betas", "eps", "weight_decay", "momentum_decay"),
        buffers=("exp_avg", "exp_avg_sq"),
    )


class RAdam(_NativeOptimizer):
    """Adam that uses the second moment only as far as its estimate can be trusted."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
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

    _plait_rule = _Rule(
        _C._radam_check,
        _C._radam_step,
        required=("lr", "betas", "eps", "weight_decay"),
        buffers=("exp_avg", "exp_avg_sq"),
    )
