"""The base class of schedulers."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, ClassVar

from plait import _C, Tensor, _live
from plait.optim.optimizer import Optimizer, _has_never_stepped


class LRScheduler:
    """Sets the learning rate of each parameter group. Subclasses define `get_lr`.

    `last_epoch` counts the steps. To resume, load a state dict, or pass the last finished epoch
    together with an optimizer whose groups have their "initial_lr".
    """

    _get_lr_called_within_step = False
    # Whether this is the step that the constructor takes.
    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = checked(optimizer)
        for number, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"cannot resume a schedule: group {number} has no 'initial_lr'")
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        # Not every subclass calls the constructor.
        if name == "optimizer":
            _live.note(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _live.note(self)

    def get_lr(self) -> list[float]:
        """Computes each group's rate for `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rates that the last step set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Moves on by one epoch, or jumps to `epoch`."""
        if self._step_count == 1 and self.last_epoch == 0 and _has_never_stepped(self.optimizer):
            warnings.warn(
                "Detected call of `lr_scheduler.step()` before `optimizer.step()`, so the first "
                "rate of the schedule is skipped",
                stacklevel=2,
            )
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            self._get_lr_called_within_step = False

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimizer."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes on a state. The rates themselves are part of the optimizer's."""
        vars(self).update({name: copy.copy(value) for name, value in state_dict.items()})

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        """Takes back the count of the constructor's step."""
        self.last_epoch -= 1

    def _restart(self) -> None:
        """Jumps to epoch 0, as a part of a sequence does when its turn comes."""
        LRScheduler.step(self, 0)

    def _get_closed_form_lr(self) -> list[float]:
        """The rates after a jump. Subclasses written for PyTorch call and override this name."""
        return self.get_lr()

    def _rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr: list[float] = self._rates()


class NativeScheduler(LRScheduler):
    """A scheduler whose checks and formulas are in C++, which reads its attributes."""

    _plait_schedule: ClassVar[str]

    def get_lr(self) -> list[float]:
        return _C._schedule_rates(self, False)

    def _plait_start(self, optimizer: Optimizer, last_epoch: int, **arguments: Any) -> None:
        """Checks the constructor's arguments, and sets the attributes that follow from them."""
        self.optimizer = checked(optimizer)
        vars(self).update(_C._start_schedule(self, arguments, last_epoch))


def checked(optimizer: Optimizer) -> Optimizer:
    """The optimizer, if it is one."""
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"{type(optimizer).__name__} is not an Optimizer")
    return optimizer


def state_of(function: Callable[..., float] | None) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has nothing to save."""
    if isinstance(function, FunctionType) or not hasattr(function, "__dict__"):
        return None
    return dict(vars(function))
