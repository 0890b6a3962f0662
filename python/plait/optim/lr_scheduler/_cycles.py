"""Schedules that rise and fall. Each sets the rate outright."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from plait import _C
from plait.optim.lr_scheduler._base import NativeScheduler, state_of
from plait.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

_PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(NativeScheduler):
    """Falls along a cosine to `eta_min`, again and again.

    The first fall takes `T_0` epochs, and each later one `T_mult` times as long as the last.
    """

    _plait_schedule = "CosineAnnealingWarmRestarts"
    T_0: int
    T_mult: int
    eta_min: float
    # The length of the present fall, and the epochs since its start.
    T_i: int
    T_cur: float

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(optimizer, last_epoch, T_0=T_0, T_mult=T_mult, eta_min=eta_min)
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`, which may have a fraction."""
        _C._advance_schedule(self, None if epoch is None else float(epoch))
        super().step(self.last_epoch + 1 if epoch is None else math.floor(epoch))

    def _rewind(self) -> None:
        super()._rewind()
        self.T_cur -= 1

    def _restart(self) -> None:
        self.step(0)


class CyclicLR(NativeScheduler):
    """Moves evenly from `base_lr` to `max_lr` and back, while the momentum does the opposite.

    The height stays ("triangular"), halves with each cycle ("triangular2"), is `gamma ** step`
    ("exp_range"), or is `scale_fn` of the cycle or the step, as `scale_mode` says.
    """

    _plait_schedule = "CyclicLR"
    max_lrs: list[float]
    base_momentums: list[float]
    max_momentums: list[float]
    total_size: float
    step_ratio: float
    mode: str
    gamma: float
    scale_mode: str
    cycle_momentum: bool

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(
            optimizer,
            last_epoch,
            base_lr=base_lr,
            max_lr=max_lr,
            step_size_up=step_size_up,
            step_size_down=step_size_down,
            mode=mode,
            gamma=gamma,
            has_scale_fn=scale_fn is not None,
            scale_mode=scale_mode,
            cycle_momentum=cycle_momentum,
            base_momentum=base_momentum,
            max_momentum=max_momentum,
        )
        self._scale_fn_custom = scale_fn
        base_lrs = self.base_lrs
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The height of the cycle or step `x`, as a share of the full one."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return _C._cycle_height(str(self.mode), float(self.gamma), float(x))

    def _plait_call(self, group: int, x: int) -> float:
        return self.scale_fn(x)

    def state_dict(self) -> dict[str, Any]:
        """A `scale_fn` is left out, but the attributes of a callable object are kept."""
        return {**super().state_dict(), "_scale_fn_custom": state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = dict(state_dict)
        if attributes := state.pop("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)
        super().load_state_dict(state)


class OneCycleLR(NativeScheduler):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls `final_div_factor` below its start.

    The rise takes the share `pct_start` of `total_steps`, or of `epochs * steps_per_epoch`. The
    momentum does the opposite. With `three_phase`, the rate first falls back as fast as it rose.
    """

    _plait_schedule = "OneCycleLR"
    total_steps: int
    cycle_momentum: bool

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(
            optimizer,
            last_epoch,
            max_lr=max_lr,
            total_steps=total_steps,
            epochs=epochs,
            steps_per_epoch=steps_per_epoch,
            pct_start=pct_start,
            anneal_strategy=anneal_strategy,
            cycle_momentum=cycle_momentum,
            base_momentum=base_momentum,
            max_momentum=max_momentum,
            div_factor=div_factor,
            final_div_factor=final_div_factor,
            three_phase=three_phase,
        )
        super().__init__(optimizer, last_epoch)
