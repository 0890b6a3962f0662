"""A schedule that watches a metric."""

from __future__ import annotations

from collections.abc import Sequence
from typing import SupportsFloat

from plait import _C
from plait.optim.lr_scheduler._base import NativeScheduler
from plait.optim.optimizer import Optimizer

__all__ = ["ReduceLROnPlateau"]


class ReduceLROnPlateau(NativeScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` epochs.

    An improvement must exceed `threshold`, which is relative ("rel") or absolute ("abs"). After a
    cut, `cooldown` epochs do not count. Cuts stop at `min_lr`, and those below `eps` are skipped.
    """

    _plait_schedule = "ReduceLROnPlateau"
    mode: str
    factor: float
    patience: int
    threshold: float
    threshold_mode: str
    cooldown: int
    min_lrs: list[float]
    eps: float
    best: float
    cooldown_counter: int
    num_bad_epochs: int

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._plait_start(
            optimizer,
            -1,
            mode=mode,
            factor=factor,
            patience=patience,
            threshold=threshold,
            threshold_mode=threshold_mode,
            cooldown=cooldown,
            min_lr=min_lr,
            eps=eps,
        )
        self._last_lr = self._rates()

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs do not count yet since the last cut."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Takes in the metric of one epoch."""
        _C._advance_schedule(self, float(metrics))
        if epoch is not None:
            self.last_epoch = epoch
        self._last_lr = self._rates()

    def get_lr(self) -> list[float]:
        """The present rates, since only a metric can change them."""
        return self._rates()
