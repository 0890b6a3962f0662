"""Communication that is under way."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from datetime import timedelta

from plait import _C
from plait.distributed._groups import GroupLike, duration, native

__all__ = ["Work"]


class Work:
    """What `async_op=True`, `isend` and `irecv` return. The inputs may be changed at once."""

    def __init__(self, native: _C._Work) -> None:
        self._native = native

    def wait(self, timeout: timedelta | float | None = None) -> bool:
        """Returns once the outputs are written. `timeout` replaces the group's."""
        self._native.wait(duration(timeout or None))
        return True

    def is_completed(self) -> bool:
        """Never waits for other ranks. If it returns True, the outputs are written."""
        return self._native.is_completed()


def finish(work: Work, timeout: timedelta | float | None = None) -> None:
    """Waits on behalf of a call that gives the program no handle to wait again with."""
    try:
        work.wait(timeout)
    except BaseException:
        del work._native  # abandons it now, though the traceback keeps `work`
        raise


def launch(
    op: str, group: GroupLike, async_op: bool, start: Callable[[_C._Group], _C._Work]
) -> Work | None:
    """As in PyTorch, a rank outside the group does nothing but warn."""
    members = native(op, group)
    if members.rank() < 0:
        warnings.warn(f"{op}: does nothing, as this rank is not in the group", stacklevel=3)
        return None
    work = Work(start(members))
    if async_op:
        return work
    finish(work)
    return None
