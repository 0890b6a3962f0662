"""Times each kernel, in eager mode and within graphs."""

from __future__ import annotations

import enum
import os
import threading
from collections.abc import Iterable
from contextlib import ContextDecorator
from typing import Self

from plait import _C

__all__ = ["ProfilerActivity", "profile", "record_function"]

_ORDERS = ("self_cpu_time_total", "cpu_time_total", "cpu_time", "count")


class ProfilerActivity(enum.Enum):
    """Whose work to record."""

    CPU = 0
    CUDA = 2


class Averages(list[_C._Average]):
    """One row for each name, with the largest self time first."""

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The first `row_limit` rows as text, or all if that is negative."""
        order = sort_by or _ORDERS[0]
        if order not in _ORDERS:
            raise ValueError(f"table: expected sort_by among {_ORDERS}, but got {sort_by!r}")
        return _C._profile_table(sorted(self, key=lambda row: -getattr(row, order)), row_limit)

    def __str__(self) -> str:
        return self.table()


class profile:
    """Times the kernels of all threads until the end of the `with` block.

    Shapes are always recorded, so `record_shapes` changes nothing. Each kernel on a device is
    waited for, so its time includes the device's.
    """

    def __init__(
        self, *, activities: Iterable[ProfilerActivity] | None = None, record_shapes: bool = False
    ) -> None:
        if others := set(activities or ()) - set(ProfilerActivity):
            raise NotImplementedError(f"profile: expected CPU or CUDA activity, but got {others}")
        self._events: list[_C._Event] | None = None
        self._is_running = False

    def start(self) -> None:
        """Begins recording, as entering the `with` block does."""
        _C._start_profiler()
        self._events, self._is_running = None, True

    def stop(self) -> None:
        """Ends recording, as leaving the `with` block does."""
        if not self._is_running:
            raise RuntimeError("profile: expected start() before stop()")
        self._events, self._is_running = _C._stop_profiler(), False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> list[_C._Event]:
        """In the order in which they began."""
        if self._events is None:
            raise RuntimeError("profile: expected the profile to have ended")
        return list(self._events)

    def key_averages(self, group_by_input_shape: bool = False) -> Averages:
        """The events summed by op, or by op and input shapes."""
        return Averages(_C._profile_averages(self.events(), group_by_input_shape))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON for Perfetto and chrome://tracing."""
        _C._export_chrome_trace(self.events(), os.fsencode(path))


class record_function(ContextDecorator):
    """Names a stretch of the program. In a compiled function, it shows only in traced calls."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._open: dict[int, list[_C._Section]] = {}

    def __enter__(self) -> Self:
        self._open.setdefault(threading.get_ident(), []).append(_C._Section(self._name))
        return self

    def __exit__(self, *exception: object) -> None:
        sections = self._open[threading.get_ident()]
        sections.pop().close()
        if not sections:
            del self._open[threading.get_ident()]
