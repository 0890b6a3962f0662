"""What a worker is given when it starts."""

from __future__ import annotations

import io
import os
import pickle
import socket
from collections.abc import Callable
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any, NamedTuple

from plait import Tensor
from plait._C import _SharedBuffer
from plait._devices.plugins import DeviceSetup
from plait.multiprocessing._reductions import reduce_tensor

# A spawned worker gets large tensors in shared memory. Each takes a descriptor, of which a fork
# server passes on fewer than 256.
_LARGE_BYTES, _MOST_SHARED = 1 << 20, 128


class Setup(NamedTuple):
    """The parts of a loader that a worker needs."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    worker_init_fn: Callable[[int], None] | None
    num_workers: int
    is_batched: bool
    batch_size: int | None
    drop_last: bool


class _Pickler(ForkingPickler):
    _shared = 0

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return NotImplemented
        if value.is_shared() or (value.nbytes >= _LARGE_BYTES and self._shared < _MOST_SHARED):
            self._shared += 1
            return reduce_tensor(value)
        return value.__reduce__()


class Handover:
    """A forked worker inherits it. For any other it is pickled, with `setup` as a file in memory.

    So the main process never waits for a worker to read it, and the worker is watching the main
    process and can report errors before it runs the user's code.
    """

    def __init__(self, link: socket.socket, board: _SharedBuffer, setup: Setup | int) -> None:
        self.link, self.board, self._setup = link, board, setup
        self._file: io.BufferedRandom | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # A file in memory. Conda's builds of Python lack `os.memfd_create`.
        empty = _SharedBuffer.create(0)
        self._file = open(os.dup(empty.descriptor), "r+b")  # noqa: SIM115, as `close` closes it
        _Pickler(self._file, pickle.HIGHEST_PROTOCOL).dump((DeviceSetup(), self._setup))
        self._file.seek(0)
        return _arrive, (self.link, DupFd(self.board.descriptor), DupFd(self._file.fileno()))

    def unpack(self) -> Setup:
        """In the worker, once."""
        if isinstance(self._setup, Setup):
            return self._setup
        with open(self._setup, "rb") as file:
            setup: Setup = pickle.load(file)[1]
        return setup

    def close(self) -> None:
        """In the main process, after the start."""
        self.link.close()
        self.board.close_descriptor()
        if self._file:
            self._file.close()


def _arrive(link: socket.socket, board: Any, setup: Any) -> Handover:
    return Handover(link, _SharedBuffer.open(board.detach()), setup.detach())
