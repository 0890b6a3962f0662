"""Which samples make each batch of a pass, whether it is new or resumed."""

from __future__ import annotations

import itertools
import pickle
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from plait.utils.data._loading.checksums import IndexChecksum, StreamChecksum, not_repeated
from plait.utils.data._loading.fetch import stream_batches
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.progress import UNKNOWN_CHECKSUM, Progress
from plait.utils.data._loading.seeding import batch_seed
from plait.utils.data._loading.sources import GLOBALS, Sources, rank_of
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.sampler import _draw_seed


class Task(NamedTuple):
    """One batch to load."""

    number: int
    seed: int = 0
    # A list, or one index without batching. For a stream in this process, the samples themselves.
    indices: Any = None
    # Of the indices, or the stream, up to here.
    checksum: int = 0
    # The same without what is no integer index. Stored states may have this one.
    weak_checksum: int = 0


class Order:
    """Hands out the tasks of a pass. Workers that read a stream need only its `progress`."""

    def __init__(self, loader: Loader, resumed: Progress | None) -> None:
        sources = Sources(loader)
        states = sources.get()
        self._loader = loader
        self._is_stream = isinstance(loader.dataset, IterableDataset)
        self._drawn: deque[Task] = deque()
        self._error: Exception | None = None
        self._tasks: Iterator[Task] = iter(())
        lanes = loader.num_workers if self._is_stream else 0
        self.progress = resumed or Progress(
            _draw_seed(loader.generator), states, [0] * (lanes or 1)
        )
        # A generator that a stored state lacks starts from where it stands, and is not put back.
        saved, self.progress.sources = self.progress.sources, states | self.progress.sources
        if lanes:
            return
        if resumed:
            self._replay(sources, {name: states[name] for name in states if name in saved})
            return
        self._begin()
        # Most samplers shuffle for their first batch. That must not wait for an engine to ask.
        if not self._is_stream:
            self._drawn.extend(itertools.islice(self._tasks, 1))

    def take(self) -> Task | None:
        """The next task. A sampler's error waits for `finish`, behind the batches before it."""
        try:
            while task := self._drawn.popleft() if self._drawn else next(self._tasks, None):
                if not self.progress.has(task.number):
                    return task
        except Exception as error:
            self._error = error
        return None

    def finish(self) -> NoReturn:
        """Ends the pass, once all tasks have been delivered."""
        error, self._error = self._error, None
        raise StopIteration if error is None else error

    def _begin(self) -> None:
        loader, seed = self._loader, self.progress.seed
        if self._is_stream:
            batches = stream_batches(loader.dataset, loader.batch_size, loader.drop_last, seed)
            checksum = StreamChecksum()
            numbered = enumerate(checksum.over(batches, loader.batch_size is not None))
            self._tasks = (Task(number, 0, samples, checksum.value) for number, samples in numbered)
            return
        is_batched = loader.batch_sampler is not None
        indices = iter(loader.batch_sampler if is_batched else loader.sampler)
        self._tasks = _tasks(indices, is_batched, seed, rank_of(loader))

    def _replay(self, sources: Sources, present: dict[str, Any]) -> None:
        """Draws the order again from its start, up to where the pass was left."""
        delivered, last = self.progress.lanes[0], Task(-1)
        try:
            sources.set(self.progress.sources)
            _draw_seed(self._loader.generator)
            start = sources.get()
            self._begin()
            first = list(itertools.islice(self._tasks, 1))
            early = sources.get()
            for task in itertools.chain(first, itertools.islice(self._tasks, max(delivered, 1))):
                if task.number < delivered:
                    last = task
                else:
                    self._drawn.append(task)
            late = sources.get()
            drew_globals = any(not _same(start.get(name), late.get(name)) for name in GLOBALS)
            if last.number + 1 != delivered or not self._agrees_with(last, drew_globals):
                raise not_repeated(self._is_stream, delivered)
            # What is drawn from throughout a pass must go on from here.
            present = {name: present[name] for name in present if _same(early[name], late[name])}
        finally:
            sources.set(present)

    def _agrees_with(self, last: Task, drew_globals: bool) -> bool:
        saved = self.progress.checksum
        if saved in (UNKNOWN_CHECKSUM, last.checksum, last.weak_checksum):
            return True
        # The loop may have drawn in between, as dropout does. Transforms then get other numbers.
        labels_of = StreamChecksum.labels_of
        return self._is_stream and drew_globals and labels_of(saved) == labels_of(last.checksum)


def _tasks(batches: Iterator[Any], is_batched: bool, seed: int, rank: int) -> Iterator[Task]:
    checksum = IndexChecksum()
    for number, indices in enumerate(batches):
        # A sampler may fill one list again and again.
        if is_batched and isinstance(indices, list | Iterator):
            indices = list(indices)
        checksum.add(indices if is_batched else [indices])
        yield Task(number, batch_seed(seed, rank, number), indices, checksum.value, checksum.weak)


def _same(a: Any, b: Any) -> bool:
    # A sampler's state may hold tensors, for which `==` gives no answer.
    return pickle.dumps(a) == pickle.dumps(b)
