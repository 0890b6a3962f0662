"""Keeps small float16 gradients from rounding to zero."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from plait import _C, _live
from plait._C import Tensor

if TYPE_CHECKING:
    from plait.optim import Optimizer

__all__ = ["GradScaler"]


def _float32(value: float | Tensor) -> Tensor:
    return _C.tensor(float(value), dtype=_C.float32, device="cpu")


class GradScaler:
    """Multiplies a loss by a large factor, and divides its gradients by it before a step.

    Call `scale(loss).backward()`, `step(optimizer)` and `update()`. A step with a gradient that is
    not finite is skipped, and multiplies the scale by `backoff_factor`. `growth_interval` good
    steps in a row multiply it by `growth_factor`.

    As in PyTorch, `device` is "cuda" unless it is given. One that is absent disables the scaler.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and _C._device_count(_C.device(device)) > 0
        if enabled and not self._enabled:
            warnings.warn(
                f"GradScaler is enabled, but {device} is not available. Disabling.", stacklevel=2
            )
        if self._enabled and not (growth_factor > 1 and backoff_factor < 1):
            raise ValueError(
                "GradScaler: expected a growth factor above 1 and a backoff factor below 1, but "
                f"got {growth_factor} and {backoff_factor}"
            )
        self._scale: float = _float32(init_scale).item()
        self._growth_factor = growth_factor
        self._backoff_factor = backoff_factor
        self._growth_interval = growth_interval
        self._growth_tracker = 0
        # Since the last update, by the id of each optimizer.
        self._was_finite: dict[int, bool] = {}
        self._stepped: set[int] = set()
        _live.note(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        _live.note(self)

    def scale(self, outputs: Any) -> Any:
        """Multiplies a tensor, or each in an iterable, by the scale."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            return outputs * _float32(self._scale)
        if isinstance(outputs, str) or not isinstance(outputs, Iterable):
            raise ValueError(
                f"scale: expected a Tensor or an iterable of them, but got {type(outputs).__name__}"
            )
        scaled = map(self.scale, outputs)
        return type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divides the optimizer's gradients by the scale, as is needed before they are clipped."""
        if not self._enabled:
            return
        if id(optimizer) in self._stepped:
            raise RuntimeError("unscale_() is being called after step().")
        if id(optimizer) in self._was_finite:
            raise RuntimeError(
                "unscale_() has already been called on this optimizer since the last update()."
            )
        parameters = dict.fromkeys(p for group in optimizer.param_groups for p in group["params"])
        grads = [p.grad for p in parameters if p.grad is not None]
        if any(grad.dtype == _C.float16 for grad in grads):
            raise ValueError("Attempting to unscale FP16 gradients; keep parameters in float32.")
        inverse = 1 / self._scale if self._scale else math.inf
        self._was_finite[id(optimizer)] = _C._unscale_gradients(grads, inverse)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscales the gradients if that has not been done, and steps if all are finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise RuntimeError("Closure use is not currently supported if GradScaler is enabled.")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called since the last update().")
        if id(optimizer) not in self._was_finite:
            self.unscale_(optimizer)
        result = optimizer.step(*args, **kwargs) if self._was_finite[id(optimizer)] else None
        self._stepped.add(id(optimizer))
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjusts the scale, or sets it. Call it once all optimizers have stepped."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = _float32(new_scale).item()
        elif not self._was_finite:
            raise AssertionError("No inf checks were recorded prior to update; call step() first.")
        elif not all(self._was_finite.values()):
            self._scale = (_float32(self._scale) * self._backoff_factor).item()
            self._growth_tracker = 0
        elif self._growth_tracker + 1 < self._growth_interval:
            self._growth_tracker += 1
        else:
            grown = (_float32(self._scale) * self._growth_factor).item()
            self._scale = grown if math.isfinite(grown) else self._scale
            self._growth_tracker = 0
        self._was_finite.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        """Whether this scales at all. If not, `step` only calls the optimizer's."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale; 1 if the scaler is disabled."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """See `get_growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after a skipped step."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """See `get_backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """See `get_growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and the settings; empty if the scaler is disabled."""
        if not self._enabled:
            return {}
        return {
            "scale": self._scale,
            "growth_factor": self._growth_factor,
            "backoff_factor": self._backoff_factor,
            "growth_interval": self._growth_interval,
            "_growth_tracker": self._growth_tracker,
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes what `state_dict` returned. A disabled scaler ignores it."""
        if not self._enabled:
            return
        if not state_dict:
            raise RuntimeError(
                "The source state dict is empty, as that of a disabled GradScaler is."
            )
        keys = "scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker"
        (
            self._scale,
            self._growth_factor,
            self._backoff_factor,
            self._growth_interval,
            self._growth_tracker,
        ) = (state_dict[key] for key in keys)
