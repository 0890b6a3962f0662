"""Limited-memory BFGS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plait import _C, Tensor
from plait.optim.optimizer import ParamsT, _NativeOptimizer

__all__ = ["LBFGS"]


class LBFGS(_NativeOptimizer):
    """A quasi-Newton method for losses without noise. It takes one group, on one device.

    A `step` runs up to `max_iter` iterations. It ends sooner after `max_eval` calls of its closure,
    when no element of the gradient exceeds `tolerance_grad`, or when the loss or the parameters
    change by less than `tolerance_change`. `line_search_fn` is None or "strong_wolfe".
    """

    _plait_rule = _C._UpdateRule.named("LBFGS")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = _plait_rule.defaults["lr"],
        max_iter: int = _plait_rule.defaults["max_iter"],
        max_eval: int | None = _plait_rule.defaults["max_eval"],
        tolerance_grad: float = _plait_rule.defaults["tolerance_grad"],
        tolerance_change: float = _plait_rule.defaults["tolerance_change"],
        history_size: int = _plait_rule.defaults["history_size"],
        line_search_fn: str | None = _plait_rule.defaults["line_search_fn"],
        *,
        maximize: bool = _plait_rule.defaults["maximize"],
    ) -> None:
        if max_eval is None and isinstance(max_iter, int):
            max_eval = max_iter + max_iter // 4
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
            "maximize": maximize,
        }
        super().__init__(params, defaults)
        _C._check_one_group(len(self.param_groups))

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """`closure` clears the gradients, computes them anew and returns the loss.

        The result is the loss before the step.
        """
        if not callable(closure):
            raise TypeError(f"LBFGS: expected a closure for step, but got {closure!r}")
        _C._check_one_group(len(self.param_groups))
        group = self.param_groups[0]
        return _C._step_lbfgs(group, self.state[_first(group)], closure)

    def _plait_restored(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        restored = super()._plait_restored(state_dict)
        group = restored["param_groups"][0]
        # These are read from the originals, as they may be wider than the first parameter.
        if saved := state_dict["state"].get(state_dict["param_groups"][0]["params"][0]):
            restored["state"][_first(group)].update(_C._read_lbfgs_state(group["params"], saved))
        return restored


def _first(group: dict[str, Any]) -> Tensor:
    """The parameter under which the state of all is kept."""
    if not group["params"]:
        raise ValueError("LBFGS: expected parameters, but got none")
    first: Tensor = group["params"][0]
    return first
