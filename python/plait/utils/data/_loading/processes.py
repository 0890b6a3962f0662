"""Loads batches in worker processes."""

from __future__ import annotations

import math
import signal
import time
import traceback
from typing import Any, NamedTuple

from plait.utils.data._loading import link
from plait.utils.data._loading.engine import PATIENCE_IN_SECONDS, PREFETCH_FACTOR, Engine
from plait.utils.data._loading.failure import Failure
from plait.utils.data._loading.fetch import name_samples
from plait.utils.data._loading.handover import Setup
from plait.utils.data._loading.held import Salts
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.order import Order, Task
from plait.utils.data._loading.pool import Pool, Worker, WorkerDied, leave_if_abandoned
from plait.utils.data._loading.progress import WorkerStates
from plait.utils.data.dataset import IterableDataset

# How long an error waits for the batches before it.
_ERROR_PATIENCE_IN_SECONDS = 0.5


class _Outcome(NamedTuple):
    batch: Any = None
    error: Exception | None = None
    ends_stream: bool = False
    generators: dict[str, Any] | None = None
    checksum: int = 0


def _deferred(error: Exception, note: str) -> _Outcome:
    """Keeps the traceback as text, since its frames would tie the engine into a cycle."""
    error.add_note(f"DataLoader: {note}\n{''.join(traceback.format_tb(error.__traceback__))}")
    return _Outcome(error=error.with_traceback(None))


class Processes(Engine):
    """Each worker has `prefetch_factor` tasks, and gets another when one of them is delivered.

    A task can be done again by any process. So if the pool is lost, to a newer pass or to Ctrl-C,
    the pass goes on with a new one.
    """

    pool: Pool

    def __init__(
        self,
        loader: Loader,
        order: Order,
        idle: Pool | None,
        lasting: WorkerStates,
        salts: Salts,
    ) -> None:
        """`lasting` is kept up to date for the next pass of persistent workers."""
        super().__init__(loader, order)
        self._lasting, self._salts = lasting, salts
        self._count = loader.num_workers
        self._prefetch = loader.prefetch_factor or PREFETCH_FACTOR
        self._is_stream = isinstance(loader.dataset, IterableDataset)
        self._is_shared = loader.persistent_workers
        self._is_waiting = False
        # By the batch's number: its task and worker, and what has come of it.
        self._pending: dict[int, tuple[Task, int]] = {}
        self._outcomes: dict[int, _Outcome] = {}
        self._next_of_stream: list[int] = []
        self._start(idle if idle and idle.is_open() and len(idle.workers) == self._count else None)

    def next(self) -> Any:
        progress = self.order.progress
        while self._pending:
            number = self._wait()
            with self.pool.lock:
                if self.is_terminated:
                    raise StopIteration
                (task, worker), outcome = self._pending.pop(number), self._outcomes.pop(number)
                if outcome.generators:
                    for states in [self._lasting] + [progress.workers] * (not self._is_stream):
                        states[str(worker)] = states.get(str(worker), {}) | outcome.generators
                if outcome.ends_stream:
                    continue
                if self._has_pool():
                    self._assign(worker)
            if not progress.has(number):
                progress.record(number, outcome.checksum if self._is_stream else task.checksum)
                if not outcome.error:
                    return outcome.batch
                try:
                    raise outcome.error
                finally:
                    # The error refers to this frame, and a cycle would keep the workers alive.
                    del outcome
        self.order.finish()

    def close(self) -> None:
        if not self._is_shared:
            self.pool.close()

    def terminate(self) -> None:
        self.is_terminated = True
        if self._has_pool():
            self.pool.kill()

    def status(self) -> str:
        missing = sorted(self._pending.keys() - self._outcomes.keys())
        lines = ["The main process is not waiting for a batch."]
        if self._is_waiting and missing:
            awaited = f"worker {self._pending[missing[0]][1]}, which has batch {missing[0]}"
            lines = [f"The main process waits for {awaited}."]
        for worker in list(self.pool.workers):
            ready = sum(
                n in self._outcomes for n, (_, w) in list(self._pending.items()) if w == worker.id
            )
            lines.append(f"{worker} is {self._doing(worker)}, and has {ready} ready.")
        return "\n".join(lines)

    def _has_pool(self) -> bool:
        return self.pool.is_open() and self.pool.turn == self._turn

    def _start(self, pool: Pool | None) -> None:
        """Takes over the pool, or a new one, and gives it all the tasks that are open."""
        self.pool = pool or self._new_pool()
        with self.pool.lock:
            leave_if_abandoned()
            self._begin()

    def _begin(self) -> None:
        progress = self.order.progress
        self._turn = self.pool.begin(progress, self._is_stream, self._salts)
        if self._is_stream or self.loader.worker_init_fn:
            self._outcomes.clear()  # the stream or the generators must pass through them again
        if self._is_stream:
            self._pending.clear()
            self._next_of_stream = [n * self._count + w for w, n in enumerate(progress.lanes)]
        if not self._pending:
            first = 0 if self._is_stream else progress.lanes[0]
            for turn in range(first, first + self._prefetch * self._count):
                self._assign(turn % self._count)
            return
        for number in sorted(self._pending.keys() - self._outcomes.keys()):
            self._send(*self._pending[number])
        for worker in range(self._count):
            held = sum(owner == worker for _, owner in self._pending.values())
            for _ in range(self._prefetch - held):
                self._assign(worker)

    def _new_pool(self) -> Pool:
        loader = self.loader
        setup = Setup(
            loader.dataset,
            loader.collate_fn,
            loader.worker_init_fn,
            self._count,
            loader.batch_sampler is not None,
            loader.batch_size,
            loader.drop_last,
        )
        try:
            return Pool(setup, loader.multiprocessing_context, self._prefetch)
        except OSError as error:
            if limit := link.limit_behind(error):
                raise RuntimeError(
                    f"DataLoader: cannot start {self._count} workers. {limit}"
                ) from error
            raise

    def _assign(self, worker: int) -> None:
        if self._is_stream:
            task: Task | None = Task(self._next_of_stream[worker])
            self._next_of_stream[worker] += self._count
        else:
            task = self.order.take()
        if task:
            self._pending[task.number] = task, worker
            self._send(task, worker)

    def _send(self, task: Task, worker: int) -> None:
        try:
            self.pool.load(self.pool.workers[worker], task.number, task.seed, task.indices)
        except Exception as error:
            note = f"the indices of batch {task.number} must be picklable"
            self._outcomes[task.number] = _deferred(error, note)

    def _wait(self) -> int:
        """The number of the batch to deliver."""
        began = time.monotonic()
        deadline = began + (self.loader.timeout or math.inf)
        self._is_waiting = True
        try:
            while True:
                self._receive()
                if (number := self._choose(time.monotonic() - began)) is not None:
                    return number
                if time.monotonic() >= deadline:
                    raise self.timed_out()
                self.pool.wait(min(deadline - time.monotonic(), PATIENCE_IN_SECONDS))
        except KeyboardInterrupt:
            # It may have cut a message in two, and a stuck worker may be the reason for it.
            if self._has_pool():
                self.pool.kill()
            raise
        finally:
            self._is_waiting = False

    def _choose(self, waited: float) -> int | None:
        first = min(self._pending)
        if first in self._outcomes:
            return first
        if not self.loader.in_order:
            return min(self._outcomes, default=None)
        failed = [number for number, outcome in self._outcomes.items() if outcome.error]
        if failed and waited > _ERROR_PATIENCE_IN_SECONDS:
            with self.pool.lock:
                slow = self.pool.workers[self._pending[first][1]] if self._has_pool() else None
            if slow and self.pool.activity(slow)[0] != link.STARTING:
                return min(failed)
        return None

    def _receive(self) -> None:
        with self.pool.lock:
            if self.is_terminated:
                raise StopIteration
            if not self._has_pool():
                self._is_shared = False
                self._start(None)
            try:
                for reply, inbox in self.pool.replies():
                    if isinstance(reply.body, Failure):
                        loading = self._name(reply.number, reply.body.position)
                        error = reply.body.exception(self._pending[reply.number][1], loading)
                        outcome = _Outcome(error=error)
                    elif reply.body is None:
                        outcome = _Outcome(ends_stream=True)
                    else:
                        try:
                            outcome = _Outcome(inbox.unpack(reply.body))
                        except Exception as error:
                            outcome = _deferred(error, f"cannot unpickle batch {reply.number}")
                    generators = reply.generators and inbox.unpack(reply.generators)
                    outcome = outcome._replace(generators=generators, checksum=reply.checksum)
                    self._outcomes[reply.number] = outcome
            except WorkerDied as death:
                message = self._obituary(*death.args)
                self.pool.kill()
                raise RuntimeError(message) from None
            except OSError as error:
                self.pool.kill()
                reason = link.limit_behind(error) or error
                raise RuntimeError(f"DataLoader: cannot receive a batch. {reason}") from error

    def _name(self, number: int, position: int | None) -> str:
        if self._is_stream or not (entry := self._pending.get(number)):
            return f"batch {number}"
        return name_samples(entry[0].indices, self.loader.batch_sampler is not None, position)

    def _doing(self, worker: Worker) -> str:
        number, position = self.pool.activity(worker)
        if number < 0:
            return "starting" if number == link.STARTING else "waiting for the main process"
        return f"loading {self._name(number, position)}"

    def _obituary(self, worker: Worker, code: int | None) -> str:
        how = "closed its connection" if code is None else f"ended with exit code {code}"
        if code is not None and code < 0:
            name = next((s.name for s in signal.Signals if s == -code), -code)
            how = f"was killed by signal {name} ({signal.strsignal(-code)})"
        hint = " The system does that when it runs out of memory." * (code == -signal.SIGKILL)
        return (
            f"DataLoader {worker} exited unexpectedly: it {how} while {self._doing(worker)}.{hint}"
        )
