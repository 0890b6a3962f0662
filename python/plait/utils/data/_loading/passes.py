"""The iterator of a loader, and what a loader keeps from one pass to the next."""

from __future__ import annotations

import dataclasses
import threading
import warnings
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

from plait.utils.data._loading.engine import Engine
from plait.utils.data._loading.held import HeldGenerators, Repeats, Salts
from plait.utils.data._loading.in_process import InProcess
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.native import Native, Source, find_source
from plait.utils.data._loading.order import Order
from plait.utils.data._loading.progress import Progress, WorkerStates
from plait.utils.data.dataset import IterableDataset

if TYPE_CHECKING:
    from plait.utils.data._loading.pool import Pool, Worker


@dataclasses.dataclass
class Activity:
    """It refers to no loader or dataset, so that its workers end as soon as those are dropped."""

    # Of the pass that last began or delivered a batch, until that has reached its end.
    progress: Progress | None = None
    resumes: bool = False
    # The pool that outlasts a pass.
    pool: Pool | None = None
    worker_states: WorkerStates = dataclasses.field(default_factory=dict)
    salts: Salts = dataclasses.field(default_factory=dict)
    repeats: Repeats = dataclasses.field(default_factory=dict)
    engines: list[weakref.ref[Engine]] = dataclasses.field(default_factory=list)
    # What `len` last said of a stream.
    promised_length: int | None = None
    terminations: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Activity, ()

    def generators_of(self, loader: Loader) -> HeldGenerators:
        """Those that its dataset holds now. Each keeps the salt that it got in its first pass."""
        held = HeldGenerators(loader.dataset, loader.collate_fn, self.salts)
        self.salts = held.salts
        return held

    def running(self) -> list[Engine]:
        """The engines of the passes that can go on, oldest first."""
        return [engine for ref in self.engines if (engine := ref()) is not None]

    def workers(self) -> list[Worker]:
        """Of all passes."""
        pools = [self.pool, *(getattr(engine, "pool", None) for engine in self.running())]
        return [w for pool in dict.fromkeys(pools) if pool and pool.is_open() for w in pool.workers]

    def terminate(self) -> None:
        """Ends all passes, threads and processes."""
        self.terminations += 1
        for engine in self.running():
            engine.terminate()
        if self.pool:
            self.pool.kill()

    def status(self) -> str:
        """Who waits for whom."""
        lines = [engine.status() for engine in self.running() if not engine.is_terminated]
        idle = [f"{worker} is waiting for the main process." for worker in self.workers()]
        return "\n".join(lines or ["No pass is running.", *idle])


def choose_path(loader: Loader) -> Source | str:
    """The native source, or the reason for the general path."""
    source = find_source(loader)
    if loader.native and isinstance(source, str):
        raise ValueError(f"DataLoader: native=True was given, but {source}")
    return source


class Pass:
    """One pass over a loader. It has the loader's length. Threads that share it take turns."""

    def __init__(self, loader: Loader, activity: Activity) -> None:
        self._loader, self._activity = loader, activity
        self._delivered = 0
        self._lock = threading.RLock()
        # Each worker's share of a stream can end in a short batch.
        self._slack = max(loader.num_workers - 1, 0) if (loader.batch_size or 1) > 1 else 0
        source = choose_path(loader)
        resumed = activity.progress if activity.resumes else None
        order = Order(loader, resumed)
        engine: Engine
        if not isinstance(source, str):
            engine = Native(loader, order, source)
        elif loader.num_workers:
            from plait.utils.data._loading.processes import Processes  # which is slow to import

            if not loader.persistent_workers:
                activity.pool, activity.worker_states = None, {}
            if resumed is None:
                order.progress.workers = dict(activity.worker_states)
            lasting = activity.worker_states if loader.persistent_workers else {}
            held = activity.generators_of(loader)
            if isinstance(loader.dataset, IterableDataset) and not order.progress.repeats:
                activity.repeats = order.progress.repeats = held.repeats_after(activity.repeats)
            engine = Processes(loader, order, activity.pool, lasting, held.salts)
            activity.pool = engine.pool if loader.persistent_workers else None
        else:
            engine = InProcess(loader, order, activity.generators_of(loader))
        self._engine: Engine | None = engine
        activity.progress, activity.resumes = order.progress, False
        activity.engines = [weakref.ref(one) for one in (*activity.running(), engine)]

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        with self._lock:
            return self._next()

    def _next(self) -> Any:
        engine = self._engine
        if engine is None or engine.is_terminated:
            raise StopIteration
        if not self._activity.resumes:
            self._activity.progress = engine.order.progress
        try:
            batch = engine.next()
        except Exception as error:
            if engine.is_terminated:
                raise StopIteration from None
            if isinstance(error, StopIteration):
                self._end(engine)
            raise
        self._delivered += 1
        promised = self._activity.promised_length
        if promised is not None and self._delivered == promised + self._slack + 1:
            self._warn_of_length()
        return batch

    def __len__(self) -> int:
        return len(self._loader)

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("a DataLoader's iterator cannot be pickled; use state_dict()")

    def _end(self, engine: Engine) -> None:
        self._engine = None
        activity = self._activity
        activity.engines = [ref for ref in activity.engines if ref() is not engine]
        if activity.progress is engine.order.progress:
            activity.progress = None
        engine.close()

    def _warn_of_length(self) -> None:
        loader = self._loader
        advice = (
            " Each worker reads the whole stream, unless it takes a share by get_worker_info()."
        )
        warnings.warn(
            f"Length of IterableDataset {loader.dataset} was reported to be "
            f"{self._activity.promised_length} (when accessing len(dataloader)), but "
            f"{self._delivered} batches have been fetched."
            f"{advice if loader.num_workers else ''}",
            stacklevel=4,
        )
