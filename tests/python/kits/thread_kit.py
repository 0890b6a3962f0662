"""Counts this process's threads in a way that does not depend on the scheduler."""

import contextlib
from pathlib import Path

PF_EXITING = 4


def live_threads():
    """Their names. Linux lists a thread for a moment after it was joined, marked as exiting."""
    names = []
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name, _, fields = (task / "stat").read_text().partition("(")[2].rpartition(")")
            if not int(fields.split()[6]) & PF_EXITING:
                names.append(name)
    return names
