"""Loads each batch in the calling thread, when it is asked for."""

from __future__ import annotations

import threading
from typing import Any

from plait.utils.data._collate import default_collate, default_convert
from plait.utils.data._loading.engine import Engine
from plait.utils.data._loading.fetch import (
    beneath_subsets,
    gather_rows,
    name_samples,
    read_samples,
    reads_as,
)
from plait.utils.data._loading.held import HeldGenerators
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.order import Order, Task
from plait.utils.data._loading.seeding import Seeded
from plait.utils.data.dataset import IterableDataset, TensorDataset


class InProcess(Engine):
    # It outlasts Ctrl-C, so that no batch is lost.
    _task: Task | None = None
    _position: int | None = None

    def __init__(self, loader: Loader, order: Order, held: HeldGenerators) -> None:
        super().__init__(loader, order)
        self._held = held
        dataset, _ = beneath_subsets(loader.dataset, [])
        is_stored = type(dataset) in (list, tuple, range) or reads_as(dataset, TensorDataset)
        self._may_draw = not is_stored or loader.collate_fn not in (
            default_collate,
            default_convert,
        )

    def next(self) -> Any:
        task = self._task = self._task or self.order.take() or self.order.finish()
        self._position = None
        try:
            batch = self._load(task)
        except Exception as error:
            self._deliver(task)
            if isinstance(error, StopIteration):  # which would end the pass without a word
                raise RuntimeError(f"StopIteration while loading {self._name(task)}") from error
            error.add_note(f"DataLoader: raised while loading {self._name(task)}")
            raise
        self._deliver(task)
        return batch

    def _deliver(self, task: Task) -> None:
        self.order.progress.record(task.number, task.checksum)
        self._task = None

    def _load(self, task: Task) -> Any:
        dataset, collate = self.loader.dataset, self.loader.collate_fn
        if isinstance(dataset, IterableDataset):
            return collate(task.indices)
        is_batched = self.loader.batch_sampler is not None
        if (
            is_batched
            and collate is default_collate
            and (rows := gather_rows(dataset, task.indices))
        ):
            return rows
        # A thread that reads ahead would rewind the generators beneath the one that trains.
        if not self._may_draw or threading.current_thread() is not threading.main_thread():
            return self._read(task, is_batched, None)
        held = self._held.used_by(task.indices, is_batched)
        with Seeded(task.seed, held.values()):
            self._held.seed(held, task.seed)
            return self._read(task, is_batched, task.seed)

    def _read(self, task: Task, is_batched: bool, seed: int | None) -> Any:
        samples = read_samples(self.loader.dataset, task.indices, is_batched, seed, self._note)
        self._position = None
        return self.loader.collate_fn(samples)

    def _note(self, position: int) -> None:
        self._position = position

    def _name(self, task: Task) -> str:
        if isinstance(self.loader.dataset, IterableDataset):
            return f"batch {task.number}"
        return name_samples(task.indices, self.loader.batch_sampler is not None, self._position)
