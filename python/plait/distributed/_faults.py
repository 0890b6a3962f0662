"""Ends a rank that has failed, even while its threads would keep it alive."""

import os
import sys
import threading
from types import TracebackType

from plait import _C

# For the program's own clean-up.
_GRACE_SECONDS = 2
_is_watching = False


def exit_soon_after_uncaught_errors() -> None:
    """The other ranks learn of the failure once this one has exited."""
    global _is_watching  # noqa: PLW0603
    if _is_watching or _C._Group().size() == 1 or sys.flags.inspect or hasattr(sys, "ps1"):
        return
    _is_watching = True
    show = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, stack: TracebackType | None) -> None:
        timer = threading.Timer(_GRACE_SECONDS, os._exit, [1])
        timer.daemon = True
        try:
            show(kind, error, stack)
        finally:
            if _C._Group().size() > 1:
                timer.start()

    sys.excepthook = hook
