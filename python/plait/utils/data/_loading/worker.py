"""The life of a worker process."""

from __future__ import annotations

import gc
import itertools
import signal
from collections.abc import Iterator
from typing import Any

import plait
from plait import _C
from plait.utils.data._collate import default_collate, stacking_into
from plait.utils.data._loading import link, worker_info
from plait.utils.data._loading.buffers import Outbox
from plait.utils.data._loading.checksums import StreamChecksum, not_repeated
from plait.utils.data._loading.failure import Failure
from plait.utils.data._loading.fetch import gather_rows, read_samples, stream_batches
from plait.utils.data._loading.handover import Handover, Setup
from plait.utils.data._loading.held import HeldGenerators
from plait.utils.data._loading.link import Begin, Load, Word
from plait.utils.data._loading.progress import UNKNOWN_CHECKSUM
from plait.utils.data._loading.seeding import seed_all
from plait.utils.data._loading.sources import Sources
from plait.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.graph_settings import apply_sharding

_END = object()


class _Unwanted(BaseException):
    """The main process has left the pass."""


def serve(handover: Handover, number: int) -> None:
    """Answers requests until it is told to exit."""
    _C._exit_with_parent(handover.link.fileno())
    # The main process answers Ctrl-C. Ignoring the signal would pass on to programs started here.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    # Collecting inherited objects would copy the pages that they lie on.
    gc.freeze()
    plait.set_num_threads(1)
    handover.board.close_descriptor()
    handover.link.setblocking(True)
    worker = _Worker(handover, number)
    while request := link.receive_request(handover.link):
        if isinstance(request, Begin):
            worker.begin(request)
        else:
            worker.load(request)


class _Worker:
    _setup: Setup
    _held: HeldGenerators

    def __init__(self, handover: Handover, number: int) -> None:
        self._handover, self._board, self._number = handover, handover.board, number
        self._outbox = Outbox()
        self._turn = 0
        self._stream: Iterator[Any] | None = None
        self._failure: Failure | None = None
        self._has_own_seeds = False
        self._checksum = StreamChecksum()

    def begin(self, request: Begin) -> None:
        is_first, self._turn = not self._turn, request.turn
        if self._failure:
            return
        try:
            if is_first:
                self._setup = self._handover.unpack()
            setup, seed = self._setup, request.seed + self._number
            dataset, initialize = setup.dataset, setup.worker_init_fn
            if is_first or initialize is None:
                seed_all(seed)
                self._held = HeldGenerators(dataset, setup.collate_fn, request.salts)
                if isinstance(dataset, IterableDataset):
                    Sources(self._held.all()).set(request.starts)
                    has_init_fn = initialize is not None
                    self._held.seed_stream(request.repeats, self._number, seed, has_init_fn)
                elif initialize is not None:
                    self._held.seed(self._held.all(), seed)
                info = worker_info.WorkerInfo(self._number, setup.num_workers, seed, dataset)
                worker_info.current = info
            if is_first and isinstance(dataset, IterDataPipe | MapDataPipe):
                apply_sharding(dataset, setup.num_workers, self._number)
            if is_first and initialize is not None:
                initialize(self._number)
                self._has_own_seeds = True
                self._held = HeldGenerators(dataset, setup.collate_fn)  # it may have made others
            if self._has_own_seeds and request.generators:
                Sources(self._held.all()).set(request.generators)
            if isinstance(dataset, IterableDataset):
                self._checksum = StreamChecksum()
                self._stream = self._read_stream(request)
        except Exception as error:
            self._failure = Failure.of(error, None)
        self._board.store(Word.BATCH, link.IDLE)

    def load(self, request: Load) -> None:
        self._outbox.take_back(request.freed, request.kept)
        try:
            self._note(link.UNKNOWN)
            self._board.store(Word.BATCH, request.number)
            body = self._failure or self._body(request)
        except _Unwanted:
            body = None
        except Exception as error:
            position = self._board.load(Word.POSITION)
            body = Failure.of(error, None if position == link.UNKNOWN else position)
        states = self._generators_after(request) if self._has_own_seeds else None
        with self._outbox.reply(self._turn, request.number, body) as (reply, descriptors):
            reply = reply._replace(generators=states, checksum=self._checksum.value)
            link.send_reply(self._handover.link, reply, descriptors)
        self._board.store(Word.BATCH, link.IDLE)

    def _generators_after(self, request: Load) -> Any:
        held = self._held.used_by(request.indices, self._setup.is_batched)
        return self._outbox.pack(Sources(held).get())

    def _body(self, request: Load) -> Any:
        setup = self._setup
        if self._stream is not None:
            samples = next(self._stream, _END)
            return None if samples is _END else self._outbox.pack(self._collate(samples))
        is_plain = setup.is_batched and setup.collate_fn is default_collate
        if is_plain and (rows := gather_rows(setup.dataset, request.indices)):
            return self._outbox.pack(rows)
        seed = request.seed if setup.worker_init_fn is None else None
        if seed is not None:
            seed_all(seed)
            self._held.seed(self._held.used_by(request.indices, setup.is_batched), seed)
        samples = read_samples(setup.dataset, request.indices, setup.is_batched, seed, self._note)
        self._note(link.UNKNOWN)
        return self._outbox.pack(self._collate(samples))

    def _read_stream(self, request: Begin) -> Iterator[Any]:
        setup = self._setup
        batches = stream_batches(setup.dataset, setup.batch_size, setup.drop_last, request.seed)
        batches = self._checksum.over(batches, setup.batch_size is not None)
        # Skipped batches are collated too, as that may draw random numbers.
        for samples in itertools.islice(batches, request.skip):
            setup.collate_fn(samples)
            self._note(link.UNKNOWN)
        if request.checksum not in (UNKNOWN_CHECKSUM, self._checksum.value):
            raise not_repeated(True, request.skip)
        yield from batches

    def _collate(self, samples: Any) -> Any:
        with stacking_into(self._outbox.allocate):
            return self._setup.collate_fn(samples)

    def _note(self, position: int) -> None:
        if self._board.load(Word.TURN) != self._turn:
            raise _Unwanted
        self._board.store(Word.POSITION, position)
