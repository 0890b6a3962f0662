"""Starts and ends worker processes, and carries messages without ever waiting for one of them."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.util
import os
import select
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

from plait._C import _SharedBuffer
from plait.utils.data._loading import link
from plait.utils.data._loading.buffers import Inbox
from plait.utils.data._loading.handover import Handover, Setup
from plait.utils.data._loading.link import Begin, Load, Reply, Word
from plait.utils.data._loading.progress import UNKNOWN_CHECKSUM, Progress
from plait.utils.data._loading.sources import is_held
from plait.utils.data._loading.worker import serve

# How long a worker has to finish its sample and exit, before it is killed.
_GRACE_IN_SECONDS = 1.0
# How long a process that is bound to end may take to do so, on a busy machine.
_DYING_IN_SECONDS = 20.0
# How many buffers, beyond the prefetched ones, a program can hold that will be used again.
_SPARE_BUFFERS = 8

_links: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_links() -> None:
    # A worker learns of its parent's end from its socket, so no other process may hold that open.
    for inherited in list(_links):
        inherited.close()


os.register_at_fork(after_in_child=_close_links)


def leave_if_abandoned() -> None:
    """Quietly ends a daemon thread, once the program's exit has begun to end the pools."""
    if multiprocessing.util.is_exiting() and threading.current_thread().daemon:
        raise SystemExit


class Worker:
    """One of a loader's processes. Its public attributes are `id` and `pid`."""

    def __init__(self, number: int, setup: Setup, context: Any, prefetch: int) -> None:
        self.id = number
        self._board = _SharedBuffer.create(8 * len(Word))
        self._board.store(Word.BATCH, link.STARTING)
        self._inbox = Inbox(prefetch + _SPARE_BUFFERS)
        self._unsent: deque[bytes] = deque()
        self._link, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        _links.add(self._link)
        self._link.setblocking(False)
        with contextlib.closing(Handover(theirs, self._board, setup)) as handover:
            self._process = context.Process(target=serve, args=(handover, number), daemon=True)
            try:
                self._process.start()
            except BaseException:
                self._link.close()
                raise
        self.pid: int = self._process.pid

    def __repr__(self) -> str:
        return f"worker {self.id} (pid {self.pid})"

    def _send(self, request: Begin | Load | None) -> None:
        self._unsent.extend(link.packets(request))
        self._flush()

    def _flush(self) -> None:
        # A closed socket is noticed when it is read.
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while self._unsent:
                self._link.send(self._unsent[0], socket.MSG_NOSIGNAL)
                self._unsent.popleft()


class WorkerDied(Exception):
    """Carries the worker, and its exit code as `multiprocessing` gives it."""


class Pool:
    """Its processes end when it is dropped, or the program exits. It serves one pass at a time."""

    def __init__(self, setup: Setup, context: Any, prefetch: int) -> None:
        self.workers: list[Worker] = []
        self.turn = 0
        # Another thread may end the pool. Hold this to use its workers.
        self.lock = threading.RLock()
        self._owner = os.getpid()
        # It runs before `multiprocessing` ends daemons at exit, and never in a forked child.
        self._finalize = multiprocessing.util.Finalize(
            self, _end_in_turn, (self.workers, self.lock), exitpriority=1
        )
        try:
            with self.lock:
                for number in range(setup.num_workers):
                    leave_if_abandoned()
                    self.workers.append(Worker(number, setup, context or multiprocessing, prefetch))
        except BaseException:
            self.kill()
            raise

    def is_open(self) -> bool:
        """Whether this process can use it."""
        return bool(self.workers) and self._owner == os.getpid()

    def begin(self, progress: Progress, is_stream: bool, salts: dict[str, int]) -> int:
        """Drops the last pass, and returns the turn of a new one."""
        self.turn += 1
        starts = {n: state for n, state in progress.sources.items() if is_stream and is_held(n)}
        for worker in self.workers:
            skip = progress.lanes[worker.id] if is_stream else 0
            checksum = progress.lane_checksums.get(str(worker.id), UNKNOWN_CHECKSUM)
            generators = progress.workers.get(str(worker.id))
            worker._board.store(Word.TURN, self.turn)
            seeding = generators, salts, starts, progress.repeats
            worker._send(Begin(self.turn, progress.seed, skip, checksum, *seeding))
        return self.turn

    def load(self, worker: Worker, number: int, seed: int, indices: Any) -> None:
        """Asks for a batch of the current pass."""
        worker._send(Load(number, seed, indices, *worker._inbox.settle()))

    def activity(self, worker: Worker) -> tuple[int, int | None]:
        """The batch that it is loading, or IDLE or STARTING, and the position within that."""
        position = worker._board.load(Word.POSITION)
        return worker._board.load(Word.BATCH), None if position == link.UNKNOWN else position

    def wait(self, seconds: float) -> None:
        """Until there may be something to do for `replies`. It needs no lock."""
        poll = select.poll()
        for worker in list(self.workers):
            if (descriptor := worker._link.fileno()) >= 0:
                poll.register(descriptor, select.POLLIN | select.POLLOUT * bool(worker._unsent))
        poll.poll(max(seconds, 0) * 1000)

    def replies(self) -> Iterator[tuple[Reply, Inbox]]:
        """Those of the current pass that have arrived. A dead worker raises `WorkerDied`."""
        for worker in self.workers:
            worker._flush()
            try:
                while True:
                    reply, descriptors = link.receive_reply(worker._link)
                    worker._inbox.accept(reply, descriptors)
                    if reply.turn == self.turn:
                        yield reply, worker._inbox
            except BlockingIOError:
                is_closed = False  # and no more, or Ctrl-C would be chained to this error
            except (EOFError, ConnectionError):
                is_closed = True
            if is_closed:
                _join(worker, _DYING_IN_SECONDS)
            elif worker._process.exitcode is None:  # its child can keep a dead one's socket open
                continue
            raise WorkerDied(worker, worker._process.exitcode)

    def close(self) -> None:
        """Asks the workers to exit, and kills those that do not."""
        with self.lock:
            self._finalize()

    def kill(self) -> None:
        """Ends the workers at once."""
        with self.lock:
            if self.is_open():
                for worker in self.workers:
                    worker._process.kill()
            self._finalize()


def _join(worker: Worker, seconds: float) -> None:
    # `Process.join` with a timeout waits for a pipe, which the worker's children can keep open.
    deadline = time.monotonic() + seconds
    while worker._process.exitcode is None and time.monotonic() < deadline:
        time.sleep(0.0005)


def _end_in_turn(workers: list[Worker], lock: threading.RLock) -> None:
    # At exit a daemon thread may be using them. It may also be stuck, in a sampler.
    with contextlib.ExitStack() as stack:
        if lock.acquire(timeout=_GRACE_IN_SECONDS):
            stack.callback(lock.release)
        _end(workers)


def _end(workers: list[Worker]) -> None:
    ending, workers[:] = list(workers), []
    try:
        for worker in ending:
            worker._board.store(Word.TURN, 0)
            worker._send(None)
        deadline = time.monotonic() + _GRACE_IN_SECONDS
        for worker in ending:
            _join(worker, deadline - time.monotonic())
    finally:
        for worker in ending:
            worker._process.kill()
            worker._link.close()
        for worker in ending:
            _join(worker, _DYING_IN_SECONDS)
            # At exit, `multiprocessing` may be about to join it from another thread.
            if worker._process.exitcode is not None and not multiprocessing.util.is_exiting():
                worker._process.close()
            worker._inbox = Inbox(1)
