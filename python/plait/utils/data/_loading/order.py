"""Which samples make each batch of a pass, whether it is new or resumed."""

from __future__ import annotations

import array
import itertools
import pickle
import zlib
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from plait.utils.data._loading.fetch import stream_batches
from plait.utils.data._loading.progress import UNKNOWN_CHECKSUM, Progress
from plait.utils.data._loading.seeding import batch_seed
from plait.utils.data._loading.sources import Sources, rank_of
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.sampler import _draw_seed

if TYPE_CHECKING:
    from plait.utils.data.dataloader import DataLoader


class Task(NamedTuple):
    """One batch to load."""

    number: int
    seed: int = 0
    # A list, or one index without batching. For a stream in this process, the samples themselves.
    indices: Any = None
    # Of the indices of the pass up to here.
    checksum: int = 0


class Order:
    """Hands out the tasks of a pass. Workers that read a stream need only its `progress`."""

    def __init__(self, loader: DataLoader[Any], resumed: Progress | None) -> None:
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
        if lanes:
            return
        if resumed:
            self._replay(sources, states)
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
            self._tasks = (Task(number, 0, samples) for number, samples in enumerate(batches))
            return
        is_batched = loader.batch_sampler is not None
        indices = iter(loader.batch_sampler if is_batched else loader.sampler)
        self._tasks = _tasks(indices, is_batched, seed, rank_of(loader))

    def _replay(self, sources: Sources, present: dict[str, Any]) -> None:
        """Draws the order again from its start, up to where the pass was left."""
        delivered, checksum = self.progress.lanes[0], 0
        try:
            sources.set(self.progress.sources)
            _draw_seed(self._loader.generator)
            self._begin()
            first = list(itertools.islice(self._tasks, 1))
            early = sources.get()
            reached = 0
            for task in itertools.chain(first, itertools.islice(self._tasks, max(delivered, 1))):
                if task.number < delivered:
                    reached, checksum = reached + 1, task.checksum
                else:
                    self._drawn.append(task)
            if self.progress.checksum == UNKNOWN_CHECKSUM:
                self.progress.checksum = checksum
            if (reached, checksum) != (delivered, self.progress.checksum):
                raise RuntimeError(
                    f"DataLoader: cannot resume after batch {delivered}, as the "
                    f"{'stream' if self._is_stream else 'sampler'} did not repeat its order. It "
                    "needs the same data and epoch, and a plait.Generator or state_dict for its "
                    "randomness."
                )
            # What is drawn from throughout a pass must go on from here.
            late = sources.get()
            present = {name: present[name] for name in present if _same(early[name], late[name])}
        finally:
            sources.set(present)


def _tasks(batches: Iterator[Any], is_batched: bool, seed: int, rank: int) -> Iterator[Task]:
    checksum = 0
    for number, indices in enumerate(batches):
        # A sampler may fill one list again and again.
        if is_batched and isinstance(indices, list | Iterator):
            indices = list(indices)
        try:
            checksum = zlib.crc32(array.array("q", indices if is_batched else [indices]), checksum)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            checksum = zlib.crc32(b"?", checksum)  # other keys have no form that is sure to last
        yield Task(number, batch_seed(seed, rank, number), indices, checksum)


def _same(a: Any, b: Any) -> bool:
    # A sampler's state may hold tensors, for which `==` gives no answer.
    return pickle.dumps(a) == pickle.dumps(b)
