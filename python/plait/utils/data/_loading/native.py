"""Loads batches on threads in C++, for the datasets that offer it."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, Protocol

import plait
from plait import Tensor
from plait.utils.data._collate import collate_batch, default_collate
from plait.utils.data._loading.engine import PATIENCE_IN_SECONDS, PREFETCH_FACTOR, Engine
from plait.utils.data._loading.fetch import beneath_subsets
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.order import Order, Task


class Source(Protocol):
    """What a dataset's `_plait_native_source(threads)` gives, unless it gives a reason not to."""

    threads: int

    def submit(self, indices: Sequence[Any], seed: int) -> None:
        """Starts on a batch, whose sample `i` draws its random numbers from `seed + i`."""

    def wait(self, seconds: float) -> bool:
        """Whether the oldest batch is ready in time."""

    def take(self) -> tuple[Tensor, list[Any]]:
        """Removes the oldest batch, and gives its images and labels."""

    def close(self) -> None:
        """Ends the threads."""


def find_source(loader: Loader) -> Source | str:
    """A source that gives the same batches as the general path, or why there is none."""
    if loader.native is False:
        return "native=False was given"
    dataset, _ = beneath_subsets(loader.dataset, [])
    if not hasattr(type(dataset), "_plait_native_source"):
        return f"{type(dataset).__name__} is not an image folder"
    if loader.batch_sampler is None:
        return "batch_size is None"
    if loader.collate_fn not in (default_collate, collate_batch):
        return "a collate_fn was given"
    if loader.num_workers and loader.worker_init_fn is not None:
        return "a worker_init_fn was given"
    if loader.multiprocessing_context is not None:
        return "a multiprocessing_context was given"
    source: Source | str = dataset._plait_native_source(
        loader.num_workers or plait.get_num_threads()
    )
    return source


class Native(Engine):
    """Without `num_workers`, the threads work only while a batch is being waited for."""

    def __init__(self, loader: Loader, order: Order, source: Source) -> None:
        super().__init__(loader, order)
        self._source = source
        self._depth = loader.num_workers * (loader.prefetch_factor or PREFETCH_FACTOR)
        # Each with the error that kept it from being submitted, if any.
        self._pending: deque[tuple[Task, Exception | None]] = deque()
        self._submit(self._depth)

    def next(self) -> Any:
        self._submit(1)
        task, error = self._pending[0] if self._pending else self.order.finish()
        if error is None:
            self._wait()
        self._pending.popleft()
        self.order.progress.record(task.number, task.checksum)
        self._submit(self._depth)
        if error is not None:
            raise error
        images, labels = self._source.take()
        collate = self.loader.collate_fn
        return [images.numpy() if collate is collate_batch else images, collate(labels)]

    def close(self) -> None:
        self._source.close()

    def status(self) -> str:
        return (
            f"{self._source.threads} native threads have {len(self._pending)} batches that are "
            "loading or wait for the main process."
        )

    def _submit(self, depth: int) -> None:
        while len(self._pending) < depth and (task := self.order.take()):
            try:
                self._source.submit(
                    beneath_subsets(self.loader.dataset, task.indices)[1], task.seed
                )
            except Exception as error:
                self._pending.append((task, error))
            else:
                self._pending.append((task, None))

    def _wait(self) -> None:
        deadline = time.monotonic() + (self.loader.timeout or math.inf)
        while not self._source.wait(min(deadline - time.monotonic(), PATIENCE_IN_SECONDS)):
            if time.monotonic() >= deadline:
                raise self.timed_out()
