"""Runs a function in several processes, and ends them all if one fails."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import signal
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

from plait import _C
from plait._devices.plugins import DeviceSetup

# How long a process has between SIGTERM and SIGKILL, unless `join` is told otherwise.
_GRACE_IN_SECONDS = 30.0


class ProcessException(Exception):
    """One of the processes of `spawn` has failed."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg, error_index, error_pid)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid
        self.pid = error_pid

    def __str__(self) -> str:
        return self.msg


class ProcessRaisedException(ProcessException):
    """It raised an exception, whose traceback is in the message."""


class ProcessExitedException(ProcessException):
    """It exited with an error code, or was killed by a signal."""

    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name
        self.args += (exit_code, signal_name)


class ProcessContext:
    """The processes that `spawn(..., join=False)` has started."""

    def __init__(self, processes: list[Any], reports: list[Any]) -> None:
        self.processes = processes
        self._plait_reports = dict(enumerate(reports))
        self._plait_tracebacks: dict[int, str] = {}

    def pids(self) -> list[int]:
        """In the order of their indices."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Waits for one process to exit, and returns whether all have.

        If one has failed, the others get `grace_period` seconds to exit, and are then ended.
        """
        running = [process for process in self.processes if process.exitcode is None]
        if running and not any(process.exitcode for process in self.processes):
            awaited = [process.sentinel for process in running]
            ready = multiprocessing.connection.wait(
                [*awaited, *self._plait_reports.values()], timeout
            )
            for process in running:
                if process.sentinel in ready:
                    process.join()
        self._plait_read_reports()
        failed = [index for index, process in enumerate(self.processes) if process.exitcode]
        if not failed:
            return all(process.exitcode == 0 for process in self.processes)
        self._plait_read_reports()
        self._plait_end_all(grace_period)
        raise self._plait_exception(failed[0])

    def _plait_read_reports(self) -> None:
        for index, report in list(self._plait_reports.items()):
            if report.poll():
                with self._plait_reports.pop(index), contextlib.suppress(EOFError, OSError):
                    self._plait_tracebacks[index] = report.recv()

    def _plait_end_all(self, grace: float | None) -> None:
        stages = (grace or 0, "terminate"), (_GRACE_IN_SECONDS if grace is None else grace, "kill")
        for seconds, method in stages:
            deadline = time.monotonic() + seconds
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
            for process in self.processes:
                getattr(process, method)()
        for process in self.processes:
            process.join()

    def _plait_exception(self, index: int) -> ProcessException:
        pid, code = self.processes[index].pid, self.processes[index].exitcode
        if text := self._plait_tracebacks.get(index):
            message = f"\n\n-- Process {index} terminated with the following error:\n{text}"
            return ProcessRaisedException(message, index, pid)
        name = next((known.name for known in signal.Signals if known == -code), None)
        cause = f"signal {name or -code}" if code < 0 else f"exit code {code}"
        return ProcessExitedException(
            f"process {index} terminated with {cause}", index, pid, code, name
        )


def _run(
    devices: object, fn: Callable[..., object], index: int, args: tuple[Any, ...], report: Any
) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    _C._exit_with_parent(parent.sentinel)
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has it too, and reports it once
    except Exception:
        report.send(traceback.format_exc())
        sys.exit(1)


def start_processes(
    fn: Callable[..., object],
    args: tuple[Any, ...] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(index, *args)` in each of `nprocs` processes, which end if their parent does.

    With `join` it waits for them, and raises a `ProcessException` for the first that fails.
    """
    starter: Any = multiprocessing.get_context(start_method)
    processes, reports = [], []
    for index in range(nprocs):
        ours, theirs = starter.Pipe(duplex=False)
        with theirs:
            process = starter.Process(
                target=_run, args=(DeviceSetup(), fn, index, args, theirs), daemon=daemon
            )
            process.start()
        processes.append(process)
        reports.append(ours)
    context = ProcessContext(processes, reports)
    if not join:
        return context
    while not context.join():
        pass
    return None


spawn = start_processes
