"""`plait.lazy`."""

from typing import Any

from plait import _C
from plait.autograd.grad_mode import _Mode


class lazy(_Mode):
    """Defers this thread's kernels, and runs them as fused graphs. It is also a decorator.

    What is pending runs when a value is read, when much has piled up, and when the block ends.
    """

    __module__ = "plait"

    def _switch(self) -> None:
        _C._open_lazy_block()

    def _restore(self, previous: Any) -> None:
        _C._close_lazy_block()
