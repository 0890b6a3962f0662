"""Runs a host's processes, and ends them all if one fails or the launcher is told to stop."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator

from plait._launcher.commands import Command

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_PR_SET_PDEATHSIG = 1


class ChildFailedError(RuntimeError):
    """A rank has failed. `exit_code` is what a shell would show for it."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class SignalException(Exception):
    """The launcher got the signal `sigval`, and has ended its ranks."""

    def __init__(self, message: str, sigval: int = signal.SIGTERM) -> None:
        super().__init__(message)
        self.sigval = sigval


@contextlib.contextmanager
def _noting_signals() -> Iterator[list[int]]:
    """A handler that raised could strike between starting a process and remembering it."""
    noted: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    before = {
        number: signal.signal(number, lambda number, _: noted.append(number))
        for number in _PASSED_ON
        if is_main and signal.getsignal(number) != signal.SIG_IGN  # as under nohup
    }
    try:
        yield noted
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _start(command: Command) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches it once, and its children end with it."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        command.arguments,
        env=command.variables,
        start_new_session=True,
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, int(command.last_signal)),  # noqa: PLW1509
    )


def _end(processes: list[subprocess.Popen[bytes]], first_signal: int, grace: float) -> None:
    deadline = time.monotonic() + grace
    for number in (first_signal, signal.SIGKILL):
        for process in processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(None if number == signal.SIGKILL else deadline - time.monotonic())


def _failure(codes: dict[str, int]) -> ChildFailedError:
    fates = [
        f"{name} exits with status {code}" if code > 0 else f"{name} ends on signal {-code}"
        for name, code in codes.items()
    ]
    # Status 1 is also that of the ranks which have merely lost the first one to fail.
    code = next((code for code in codes.values() if code != 1), 1)
    return ChildFailedError(f"plait.run: {'; '.join(fates)}", code if code > 0 else 128 - code)


def supervise(commands: list[Command], interval: float, grace: float) -> None:
    """Returns once all have succeeded. Whatever it raises, none is left running."""
    processes: dict[str, subprocess.Popen[bytes]] = {}
    with _noting_signals() as signals:
        try:
            for command in commands:
                processes[command.name] = _start(command)
            while not signals:
                codes = {name: process.poll() for name, process in processes.items()}
                if failed := {name: code for name, code in codes.items() if code}:
                    raise _failure(failed)
                if None not in codes.values():
                    return
                time.sleep(interval)
            raise SignalException(f"plait.run: got {signal.Signals(signals[0]).name}", signals[0])
        except BaseException:
            _end(list(processes.values()), signals[0] if signals else signal.SIGTERM, grace)
            raise
