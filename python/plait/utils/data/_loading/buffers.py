"""Carries batches from a worker to the main process in shared buffers that are used again.

A batch is a pickle whose large tensors and arrays lie in buffers. A buffer's descriptor crosses
once, and both sides close it. Small tensors are copied, so that keeping labels keeps no buffer.
"""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import os
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import plait
from plait import Tensor
from plait._C import _SharedBuffer
from plait.utils.data._loading.link import INLINE_BYTES, Reply

_ALIGNMENT = 64
# Linux allows a process 65,530 mappings by default. From here on, batches are copied out.
_MOST_MAPPINGS = 16_384


class Place(NamedTuple):
    """Where a tensor lies."""

    buffer: int
    start: int
    dtype: plait.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def _tensor_at(place: Place) -> Tensor:
    raise AssertionError("pickles name this, and `_Unpacker` replaces it")


def _moved(values: Tensor, device: plait.device) -> Tensor:
    return values.to(device)


def _array_over(memory: Tensor, dtype: np.dtype[Any], shape: tuple[int, ...]) -> np.ndarray:
    return np.ndarray(shape, dtype, memory.numpy())


class Outbox:
    """The worker's side."""

    def __init__(self) -> None:
        self._buffers: dict[int, _SharedBuffer] = {}
        self._names = itertools.count()
        self._free: set[int] = set()
        self._new: list[int] = []
        self._retired: list[int] = []
        # The batch in the making: its buffers, the bytes taken of the last one, and of all.
        self._used: list[int] = []
        self._end = self._total = 0
        self._expected = 0

    def take_back(self, freed: list[int], kept: list[int]) -> None:
        """Hears what became of the buffers of earlier batches."""
        self._free.update(freed)
        for name in kept:
            del self._buffers[name]

    def allocate(self, shape: tuple[int, ...], dtype: plait.dtype) -> Tensor | None:
        """A contiguous tensor that will cross without a copy, unless it is small."""
        if math.prod(shape) * dtype.itemsize < INLINE_BYTES:
            return None
        return self._empty_like(plait.empty(shape, dtype=dtype, device="meta"))

    def pack(self, batch: Any) -> bytes | Place:
        """The body of a reply."""
        file = io.BytesIO()
        _Packer(file, self).dump(batch)
        if file.tell() < INLINE_BYTES:
            return file.getvalue()
        return self.place_of(plait.from_numpy(np.frombuffer(file.getbuffer(), np.uint8)))

    def place_of(self, tensor: Tensor) -> Place:
        """Copies the tensor into a buffer, if it is not in one."""
        for name in self._used:
            buffer = self._buffers[name]
            if 0 <= (start := tensor.data_ptr() - buffer.address) < buffer.size:
                return Place(name, start, tensor.dtype, tuple(tensor.shape), tensor.stride())
        return self.place_of(
            self._empty_like(plait.empty_like(tensor, device="meta")).copy_(tensor)
        )

    @contextlib.contextmanager
    def reply(self, turn: int, number: int, body: Any) -> Iterator[tuple[Reply, list[int]]]:
        """Ends the batch. The block sends the reply and its descriptors."""
        new = [self._buffers[name] for name in self._new]
        reply = Reply(turn, number, body, self._used, self._new, self._retired)
        yield reply, [buffer.descriptor for buffer in new]
        for buffer in new:
            buffer.close_descriptor()
        self._expected, self._total = self._total or self._expected, 0
        self._used, self._new, self._retired = [], [], []

    def _empty_like(self, model: Tensor) -> Tensor:
        size = -(-model.nbytes // _ALIGNMENT) * _ALIGNMENT
        if not self._used or self._end + size > self._buffers[self._used[-1]].size:
            # Sizes double within a batch, so that it takes few buffers.
            self._used.append(self._find(max(size, self._total or self._expected)))
            self._end = 0
        start, self._end, self._total = self._end, self._end + size, self._total + size
        return self._buffers[self._used[-1]].tensor(start, model.dtype, model.shape, model.stride())

    def _find(self, size: int) -> int:
        """The smallest free buffer of at least `size`, or a new one in the place of another."""
        free = sorted(self._free, key=lambda name: self._buffers[name].size)
        for name in free:
            # A `collate_fn` may have kept a tensor that lies in it.
            if self._buffers[name].size >= size and not self._buffers[name].in_use:
                self._free.remove(name)
                return name
        for name in free[:1]:
            self._free.remove(name)
            self._retired.append(name)
            del self._buffers[name]
        name = next(self._names)
        self._buffers[name] = _SharedBuffer.create(size + size // 16)  # sizes often vary a little
        self._new.append(name)
        return name


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, outbox: Outbox) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._outbox = outbox

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.nbytes >= INLINE_BYTES and not value.dtype.hasobject:
            memory = self._outbox.allocate((value.nbytes,), plait.uint8)
            assert memory is not None
            _array_over(memory, value.dtype, value.shape)[...] = value
            return _array_over, (memory, value.dtype, value.shape)
        if not isinstance(value, Tensor) or type(value).__reduce_ex__ is not Tensor.__reduce_ex__:
            return NotImplemented
        if type(value) is not Tensor or value.is_meta or value.requires_grad:
            return value.__reduce__()
        if not value.is_cpu:
            return _moved, (value.cpu(), value.device), value.__getstate__()
        if value.nbytes >= INLINE_BYTES:
            return _tensor_at, (self._outbox.place_of(value),), value.__getstate__()
        # A pickle holds the gaps between a tensor's elements too.
        return *value.clone().__reduce__()[:2], value.__getstate__()


class Inbox:
    """The main process's side. It waits for at most `patience` buffers to become free."""

    def __init__(self, patience: int) -> None:
        self._patience = patience
        self._buffers: dict[int, _SharedBuffer] = {}
        self._lent: list[int] = []

    def accept(self, reply: Reply, descriptors: list[int]) -> None:
        """Maps the reply's new buffers, and closes their descriptors."""
        unopened = list(zip(reply.new, descriptors, strict=True))
        try:
            while unopened:
                name, descriptor = unopened.pop()
                self._buffers[name] = _SharedBuffer.open(descriptor)
                self._buffers[name].close_descriptor()
        finally:
            for _, descriptor in unopened:
                os.close(descriptor)
        for name in reply.retired:
            del self._buffers[name]
        self._lent += reply.used

    def unpack(self, body: bytes | Place) -> Any:
        """The batch. It must be taken before `settle` is called again."""
        data = body if isinstance(body, bytes) else self.tensor_at(body).numpy().tobytes()
        return _Unpacker(io.BytesIO(data), self).load()

    def tensor_at(self, place: Place) -> Tensor:
        """It keeps its buffer from being used again."""
        tensor = self._buffers[place.buffer].tensor(*place[1:])
        return tensor if _SharedBuffer.mappings() < _MOST_MAPPINGS else tensor.clone()

    def settle(self) -> tuple[list[int], list[int]]:
        """The buffers in which no tensor lies any more, and those that the program has kept."""
        freed = [name for name in self._lent if not self._buffers[name].in_use]
        lent = [name for name in self._lent if name not in freed]
        kept, self._lent = lent[: -self._patience], lent[-self._patience :]
        for name in kept:
            del self._buffers[name]
        return freed, kept


class _Unpacker(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, inbox: Inbox) -> None:
        super().__init__(file)
        self._inbox = inbox

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _tensor_at.__name__):
            return self._inbox.tensor_at
        return super().find_class(module, name)
