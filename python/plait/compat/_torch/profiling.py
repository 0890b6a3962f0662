"""The profiler's schedule of steps, and stand-ins for the parts that plait's lacks."""

import enum
import os
import socket
import time
from collections.abc import Callable
from typing import Any

from plait import profiler
from plait.compat._additions import answer, at
from plait.compat._lacking import lack

answer("profiler.kineto_available autograd.kineto_available autograd._profiler_enabled", False)
lack("autograd.profiler.emit_nvtx autograd.profiler.profile")


@at("profiler.profiler.ProfilerAction profiler.ProfilerAction")
class _Action(enum.Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


@at("profiler.profiler.schedule profiler.schedule")
def _schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], _Action]:
    if min(wait, warmup, active - 1, repeat, skip_first) < 0:
        raise ValueError("schedule: expected a positive `active`, and no negative count")
    cycle = [_Action.NONE] * wait + [_Action.WARMUP] * warmup + [_Action.RECORD] * active
    cycle[-1] = _Action.RECORD_AND_SAVE

    def action(step: int) -> _Action:
        turn, place = divmod(step - skip_first, len(cycle))
        return _Action.NONE if turn < 0 or 0 < repeat <= turn else cycle[place]

    return action


@at("profiler.profiler.tensorboard_trace_handler profiler.tensorboard_trace_handler")
def _trace_handler(dir_name: str, worker_name: str | None = None) -> Callable[[Any], None]:
    def export(profile: profiler.profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        worker = worker_name or f"{socket.gethostname()}_{os.getpid()}"
        profile.export_chrome_trace(f"{dir_name}/{worker}.{time.time_ns()}.pt.trace.json")

    return export


@at("profiler.profiler.profile profiler.profile")
class _Profile(profiler.profile):
    """Records only in the steps that `schedule` picks, and hands each run of them over."""

    def __init__(
        self,
        *,
        activities: Any = None,
        schedule: Callable[[int], _Action] | None = None,
        on_trace_ready: Callable[[Any], object] | None = None,
        record_shapes: bool = False,
        **options: Any,
    ) -> None:
        if asked := [name for name, value in options.items() if value]:
            raise NotImplementedError(f"profile: plait records only times and shapes, not {asked}")
        super().__init__(activities=activities, record_shapes=record_shapes)
        self.schedule = schedule or (lambda _: _Action.RECORD)
        self.on_trace_ready = on_trace_ready
        self.step_num = 0

    def start(self) -> None:
        records = self.schedule(self.step_num) in (_Action.RECORD, _Action.RECORD_AND_SAVE)
        if records and not self._is_running:
            super().start()

    def stop(self) -> None:
        if self._is_running:
            super().stop()
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def step(self) -> None:
        if self.schedule(self.step_num) is not _Action.RECORD:
            self.stop()
        self.step_num += 1
        self.start()
