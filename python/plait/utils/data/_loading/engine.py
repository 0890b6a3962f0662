"""What the ways of loading have in common."""

from __future__ import annotations

from typing import Any

from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.order import Order

# How many batches each worker is ahead, unless `prefetch_factor` says otherwise.
PREFETCH_FACTOR = 2
# How long `terminate`, or the death of a process, can go unnoticed.
PATIENCE_IN_SECONDS = 0.1


class Engine:
    """Loads the batches of one pass, and records each one that it delivers."""

    def __init__(self, loader: Loader, order: Order) -> None:
        self.loader, self.order = loader, order
        self.is_terminated = False

    def next(self) -> Any:
        """The next batch. After an error other than StopIteration, the pass can go on."""
        raise NotImplementedError

    def close(self) -> None:
        """Lets go of threads and processes. It also happens when the engine is dropped."""

    def terminate(self) -> None:
        """Makes the pass end. Any thread may call it."""
        self.is_terminated = True
        self.close()

    def status(self) -> str:
        """Who waits for whom."""
        return "The main process loads its own batches."

    def timed_out(self) -> RuntimeError:
        """The error for a batch that took longer than `timeout`."""
        return RuntimeError(
            f"DataLoader timed out after {self.loader.timeout} seconds\n{self.status()}"
        )
