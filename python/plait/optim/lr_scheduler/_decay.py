"""Schedules that scale the rate step by step, so that several of them can act on one optimizer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from plait import _C
from plait.optim.lr_scheduler._base import NativeScheduler, checked, state_of
from plait.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "PolynomialLR",
    "StepLR",
]

_Factor = Callable[[int], float]


class _FunctionSchedule(NativeScheduler):
    def __init__(
        self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1
    ) -> None:
        count = len(checked(optimizer).param_groups)
        self.lr_lambdas: list[Any] = (
            list(lr_lambda) if isinstance(lr_lambda, (list, tuple)) else [lr_lambda] * count
        )
        if len(self.lr_lambdas) != count:
            raise ValueError(
                f"{self._plait_schedule}: expected {count} values of lr_lambda, one per group, "
                f"but got {len(self.lr_lambdas)}"
            )
        for function in self.lr_lambdas:
            if not callable(function):
                raise TypeError(
                    f"{self._plait_schedule}: expected a callable lr_lambda, "
                    f"but got {type(function).__name__}"
                )
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        """Functions are left out, but the attributes of callable objects are kept."""
        return {**super().state_dict(), "lr_lambdas": list(map(state_of, self.lr_lambdas))}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if state is not None:
                vars(function).update(state)
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})

    def _plait_call(self, group: int, epoch: int) -> Any:
        return self.lr_lambdas[group](epoch)


class LambdaLR(_FunctionSchedule):
    """The initial rate times `lr_lambda(epoch)`. There may be one function for each group."""

    _plait_schedule = "LambdaLR"


class MultiplicativeLR(_FunctionSchedule):
    """Multiplies the rate by `lr_lambda(epoch)` at each step."""

    _plait_schedule = "MultiplicativeLR"


class _ScalingSchedule(NativeScheduler):
    """A schedule whose attributes are its arguments, and that has a closed form for jumps."""

    def _plait_start(self, optimizer: Optimizer, last_epoch: int, **arguments: Any) -> None:
        super()._plait_start(optimizer, last_epoch, **arguments)
        vars(self).update(arguments)

    def _get_closed_form_lr(self) -> list[float]:
        return _C._schedule_rates(self, True)


class StepLR(_ScalingSchedule):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    _plait_schedule = "StepLR"
    step_size: int
    gamma: float

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._plait_start(optimizer, last_epoch, step_size=step_size, gamma=gamma)
        super().__init__(optimizer, last_epoch)


class MultiStepLR(_ScalingSchedule):
    """Multiplies the rate by `gamma` at each of the epochs in `milestones`."""

    _plait_schedule = "MultiStepLR"
    milestones: Counter[int]
    gamma: float

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(optimizer, last_epoch, milestones=Counter(milestones), gamma=gamma)
        super().__init__(optimizer, last_epoch)


class ConstantLR(_ScalingSchedule):
    """Scales the rate by `factor` for the first `total_iters` epochs."""

    _plait_schedule = "ConstantLR"
    factor: float
    total_iters: int

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(optimizer, last_epoch, factor=factor, total_iters=total_iters)
        super().__init__(optimizer, last_epoch)


class LinearLR(_ScalingSchedule):
    """Scales the rate by a factor that moves evenly between two values in `total_iters` epochs."""

    _plait_schedule = "LinearLR"
    start_factor: float
    end_factor: float
    total_iters: int

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(
            optimizer,
            last_epoch,
            start_factor=start_factor,
            end_factor=end_factor,
            total_iters=total_iters,
        )
        super().__init__(optimizer, last_epoch)


class ExponentialLR(_ScalingSchedule):
    """Multiplies the rate by `gamma` at each step."""

    _plait_schedule = "ExponentialLR"
    gamma: float

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self._plait_start(optimizer, last_epoch, gamma=gamma)
        super().__init__(optimizer, last_epoch)


class PolynomialLR(_ScalingSchedule):
    """Scales the rate by `(1 - epoch / total_iters) ** power`, until that is zero."""

    _plait_schedule = "PolynomialLR"
    total_iters: int
    power: float

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self._plait_start(optimizer, last_epoch, total_iters=total_iters, power=power)
        super().__init__(optimizer, last_epoch)


class CosineAnnealingLR(_ScalingSchedule):
    """Follows a cosine from the initial rate down to `eta_min` at epoch `T_max`, and up again."""

    _plait_schedule = "CosineAnnealingLR"
    T_max: int
    eta_min: float

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._plait_start(optimizer, last_epoch, T_max=T_max, eta_min=eta_min)
        super().__init__(optimizer, last_epoch)
