"""Schedules that rise and fall. Each sets the rate outright."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from plait.optim.lr_scheduler._base import LRScheduler, checked, per_group, set_rate, state_of
from plait.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR", "OneCycleLR"]

_PerGroup = float | Sequence[float]


def _eased(share: float) -> float:
    """Half a cosine from 0 to 1."""
    return (1 - math.cos(math.pi * share)) / 2


def _between(start: float, end: float, share: float) -> float:
    return (1 - share) * start + share * end


def _check_momentum(optimizer: Optimizer) -> None:
    if not {"momentum", "betas"} & checked(optimizer).defaults.keys():
        raise ValueError(
            f"cycle_momentum needs momentum or betas, which {type(optimizer).__name__} lacks"
        )


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine to `eta_min`, again and again.

    The first fall takes `T_0` epochs, and each later one `T_mult` times as long as the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"expected a positive integer as {name}, but got {value!r}")
        self.T_0 = T_0
        self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        share = _eased(self.T_cur / self.T_i)
        return [_between(base, self.eta_min, share) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`, which may have a fraction."""
        if epoch is None:
            epoch = self.last_epoch + 1
            self.T_cur += 1
        elif 0 <= epoch < math.inf:
            self.T_cur, self.T_i = epoch, self.T_0
        else:
            raise ValueError(f"expected a finite, non-negative epoch, but got {epoch}")
        if self.T_mult == 1:
            self.T_cur %= self.T_i
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        super().step(math.floor(epoch))

    def _rewind(self) -> None:
        super()._rewind()
        self.T_cur -= 1

    def _restart(self) -> None:
        self.step(0)


class CyclicLR(LRScheduler):
    """Moves evenly from `base_lr` to `max_lr` and back, while the momentum does the opposite.

    The height stays ("triangular"), halves with each cycle ("triangular2"), is `gamma ** step`
    ("exp_range"), or is `scale_fn` of the cycle or the step, as `scale_mode` says.
    """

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
        if scale_fn is None:
            if mode not in ("triangular", "triangular2", "exp_range"):
                raise ValueError(
                    "CyclicLR: expected mode 'triangular', 'triangular2' or 'exp_range', "
                    f"but got {mode!r}"
                )
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        if cycle_momentum:
            _check_momentum(optimizer)
        base_lrs = per_group(optimizer, "base_lr", base_lr)
        self.max_lrs = per_group(optimizer, "max_lr", max_lr)
        self.base_momentums = per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = per_group(optimizer, "max_momentum", max_momentum)
        self.total_size = step_size_up + (
            step_size_up if step_size_down is None else step_size_down
        )
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self.scale_mode = scale_mode
        self.cycle_momentum = cycle_momentum
        self._scale_fn_custom = scale_fn
        if last_epoch == -1:
            for group, rate in zip(optimizer.param_groups, base_lrs, strict=True):
                set_rate(group, rate)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The height of the cycle or step `x`, as a share of the full one."""
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return math.pow(self.gamma, x)
        return math.pow(0.5, x - 1) if self.mode == "triangular2" else 1

    def get_lr(self) -> list[float]:
        """Also sets the momentum."""
        finished, steps = divmod(self.last_epoch, self.total_size)
        place = steps / self.total_size
        rising = place <= self.step_ratio
        height = place / self.step_ratio if rising else (1 - place) / (1 - self.step_ratio)
        height *= self.scale_fn(finished + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            groups = self.optimizer.param_groups
            for group, high, low in zip(
                groups, self.max_momentums, self.base_momentums, strict=True
            ):
                _set_momentum(group, _between(high, low, height))
        return [
            _between(low, high, height)
            for low, high in zip(self.base_lrs, self.max_lrs, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        """A `scale_fn` is left out, but the attributes of a callable object are kept."""
        return {**super().state_dict(), "_scale_fn_custom": state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = dict(state_dict)
        if attributes := state.pop("_scale_fn_custom"):
            vars(self._scale_fn_custom).update(attributes)
        super().load_state_dict(state)


class OneCycleLR(LRScheduler):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls `final_div_factor` below its start.

    The rise takes the share `pct_start` of `total_steps`, or of `epochs * steps_per_epoch`. The
    momentum does the opposite. With `three_phase`, the rate first falls back as fast as it rose.
    """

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
        if not 0 <= pct_start <= 1:
            raise ValueError(f"OneCycleLR: expected pct_start in [0, 1], but got {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(
                f"OneCycleLR: expected strategy 'cos' or 'linear', but got {anneal_strategy!r}"
            )
        self.total_steps = _total_steps(total_steps, epochs, steps_per_epoch)
        self._schedule_phases = _phases(self.total_steps, pct_start, three_phase)
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        settings = {"max_lr": per_group(optimizer, "max_lr", max_lr)}
        settings["initial_lr"] = [rate / div_factor for rate in settings["max_lr"]]
        settings["min_lr"] = [rate / final_div_factor for rate in settings["initial_lr"]]
        if cycle_momentum:
            _check_momentum(optimizer)
            settings["max_momentum"] = per_group(optimizer, "max_momentum", max_momentum)
            settings["base_momentum"] = per_group(optimizer, "base_momentum", base_momentum)
        if last_epoch == -1:
            for number, group in enumerate(optimizer.param_groups):
                group.update({name: values[number] for name, values in settings.items()})
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        """Also sets the momentum."""
        step = self.last_epoch
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR: tried to step {step} times out of {self.total_steps}")
        start = 0.0
        for phase in self._schedule_phases:
            if step <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        share = (step - start) / length if length else 1
        if self._anneal_func_type == "cos":
            share = _eased(share)

        def value(group: dict[str, Any], kind: str) -> float:
            return _between(group[phase[f"start_{kind}"]], group[phase[f"end_{kind}"]], share)

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, value(group, "momentum"))
        return [value(group, "lr") for group in self.optimizer.param_groups]


def _total_steps(total_steps: int | None, epochs: int | None, steps_per_epoch: int | None) -> int:
    total = 1
    for factor in (epochs, steps_per_epoch) if total_steps is None else (total_steps,):
        if not isinstance(factor, int) or factor < 1:
            raise ValueError(
                "OneCycleLR: expected positive integers as total_steps, or as epochs and "
                f"steps_per_epoch, but got {total_steps}, {epochs} and {steps_per_epoch}"
            )
        total *= factor
    return total


def _phases(total_steps: int, pct_start: float, three_phase: bool) -> list[dict[str, Any]]:
    """Each phase's last step, and the keys in a parameter group of the values that it joins."""
    peak = pct_start * total_steps - 1
    corners = [
        (0, "initial_lr", "max_momentum"),
        (peak, "max_lr", "base_momentum"),
        *([(2 * peak, "initial_lr", "max_momentum")] if three_phase else []),
        (total_steps - 1, "min_lr", "max_momentum"),
    ]
    return [
        {
            "end_step": end[0],
            "start_lr": start[1],
            "end_lr": end[1],
            "start_momentum": start[2],
            "end_momentum": end[2],
        }
        for start, end in itertools.pairwise(corners)
    ]
