"""Optimizers that suit one kind of problem or parameter.

`foreach` is a speed hint, and changes nothing.
"""

from __future__ import annotations

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["ASGD", "Adafactor", "Muon", "Rprop", "SparseAdam"]


class ASGD(_NativeOptimizer):
    """Gradient descent with a decaying rate. From step `t0` on, the state "ax" is an average."""

    _plait_rule = _C._UpdateRule.named("ASGD")
    _plait_numbers = ("step", "eta", "mu")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        lambd: float = _plait_rule.defaults["lambd"],
        alpha: float = _plait_rule.defaults["alpha"],
        t0: float = _plait_rule.defaults["t0"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "lambd": lambd,
            "alpha": alpha,
            "t0": t0,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults)


class Rprop(_NativeOptimizer):
    """For whole batches. Each element's step grows while its gradient keeps its sign."""

    _plait_rule = _C._UpdateRule.named("Rprop")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        etas: tuple[float, float] = _plait_rule.defaults["etas"],
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
        differentiable: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "etas": etas,
            "step_sizes": step_sizes,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults)


class Adafactor(_NativeOptimizer):
    """Saves memory: it keeps a matrix's second moment only by rows and by columns.

    `lr` is the greatest step, as a share of the parameter's root mean square.
    """

    _plait_rule = _C._UpdateRule.named("Adafactor")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        beta2_decay: float = _plait_rule.defaults["beta2_decay"],
        eps: tuple[float | None, float] = _plait_rule.defaults["eps"],
        d: float = _plait_rule.defaults["d"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        *,
        foreach: bool | None = None,
        maximize: bool = _plait_rule.defaults["maximize"],
    ) -> None:
        defaults = {
            "lr": lr,
            "beta2_decay": beta2_decay,
            "eps": eps,
            "d": d,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
        }
        super().__init__(params, defaults)


class Muon(_NativeOptimizer):
    """For the matrices of hidden layers. It steps along its momentum, made nearly orthogonal.

    `adjust_lr_fn` scales the rate by the matrix's shape: "original", which is the default,
    "match_rms_adamw" or "spectral_unclamped".
    """

    _plait_rule = _C._UpdateRule.named("Muon")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        weight_decay: float = _plait_rule.defaults["weight_decay"],
        momentum: float = _plait_rule.defaults["momentum"],
        nesterov: bool = _plait_rule.defaults["nesterov"],
        ns_coefficients: tuple[float, float, float] = _plait_rule.defaults["ns_coefficients"],
        eps: float = _plait_rule.defaults["eps"],
        ns_steps: int = _plait_rule.defaults["ns_steps"],
        adjust_lr_fn: str | None = _plait_rule.defaults["adjust_lr_fn"],
    ) -> None:
        defaults = {
            "lr": lr,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "nesterov": nesterov,
            "ns_coefficients": ns_coefficients,
            "eps": eps,
            "ns_steps": ns_steps,
            "adjust_lr_fn": adjust_lr_fn,
        }
        super().__init__(params, defaults)


class SparseAdam(_NativeOptimizer):
    """Adam on only the rows that an embedding with `sparse=True` has looked up.

    Of any other gradient, it takes the rows that are not zero.
    """

    _plait_rule = _C._UpdateRule.named("SparseAdam")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        betas: tuple[float, float] = _plait_rule.defaults["betas"],
        eps: float = _plait_rule.defaults["eps"],
        maximize: bool = _plait_rule.defaults["maximize"],
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "maximize": maximize,
        }
        super().__init__(params, defaults)
