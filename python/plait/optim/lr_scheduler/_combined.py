"""Schedules made of others."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

from plait.optim.lr_scheduler._base import LRScheduler
from plait.optim.lr_scheduler._plateau import ReduceLROnPlateau
from plait.optim.optimizer import Optimizer

__all__ = ["ChainedScheduler", "SequentialLR"]


class _Combination(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name}: expected at least one scheduler, but got none")
        for part in schedulers:
            if not isinstance(part, LRScheduler):
                raise TypeError(f"{name}: expected schedulers, but got {type(part).__name__}")
            if isinstance(part, ReduceLROnPlateau):
                raise ValueError(f"{name}: ReduceLROnPlateau needs a metric, so cannot be a part")
        self.optimizer = optimizer or schedulers[0].optimizer
        if any(part.optimizer is not self.optimizer for part in schedulers):
            raise ValueError(f"{name}: expected schedulers of one optimizer, but got several")
        self._schedulers = list(schedulers)
        self._last_lr = self._rates()

    def state_dict(self) -> dict[str, Any]:
        parts = [part.state_dict() for part in self._schedulers]
        return {**super().state_dict(), "_schedulers": parts}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = dict(state_dict)
        for part, saved in list(zip(self._schedulers, state.pop("_schedulers"), strict=True)):
            part.load_state_dict(saved)
        super().load_state_dict(state)

    def _initial_rates(self) -> list[float]:
        return [group["initial_lr"] for group in self.optimizer.param_groups]

    def _rewind(self) -> None:
        for part in self._schedulers:
            part._rewind()


class SequentialLR(_Combination):
    """Hands over from one scheduler to the next at each of `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(
                f"SequentialLR: expected {len(schedulers) - 1} milestones for {len(schedulers)} "
                f"schedulers, but got {len(milestones)}"
            )
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        # Every part's constructor has taken a step, but only the first's should count.
        self._set_rates(self._initial_rates())
        self._rewind()
        self._initial_step()

    def step(self) -> None:  # type: ignore[override]
        """Moves on by one epoch."""
        self.last_epoch += 1
        part = self._schedulers[bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            part._restart()
        else:
            part.step()
        self._last_lr = self._rates()

    def _initial_step(self) -> None:
        self._schedulers[0]._initial_step()
        self._last_lr = self._rates()

    def _restart(self) -> None:
        self.last_epoch = 0
        self._schedulers[0]._restart()


class ChainedScheduler(_Combination):
    """Steps all the schedulers in turn."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(schedulers, optimizer)

    def step(self) -> None:  # type: ignore[override]
        """Moves on by one epoch."""
        for part in self._schedulers:
            part.step()
        self._last_lr = self._rates()

    def _initial_step(self) -> None:
        for part in self._schedulers:
            part._initial_step()
        self._last_lr = self._rates()

    def _restart(self) -> None:
        self._set_rates(self._initial_rates())
        for part in self._schedulers:
            part.last_epoch = -1
        self._initial_step()
