"""Loads each batch in the calling thread, when it is asked for."""

from __future__ import annotations

from typing import Any

from plait.utils.data._collate import default_collate
from plait.utils.data._loading.engine import Engine
from plait.utils.data._loading.fetch import gather_rows, name_samples, read_samples
from plait.utils.data._loading.order import Task
from plait.utils.data._loading.seeding import generators_preserved, seed_all
from plait.utils.data.dataset import IterableDataset


class InProcess(Engine):
    # It outlasts Ctrl-C, so that no batch is lost.
    _task: Task | None = None
    _position: int | None = None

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
        with generators_preserved():
            seed_all(task.seed)
            samples = read_samples(dataset, task.indices, is_batched, task.seed, self._note)
            self._position = None
            return collate(samples)

    def _note(self, position: int) -> None:
        self._position = position

    def _name(self, task: Task) -> str:
        if isinstance(self.loader.dataset, IterableDataset):
            return f"batch {task.number}"
        return name_samples(task.indices, self.loader.batch_sampler is not None, self._position)
