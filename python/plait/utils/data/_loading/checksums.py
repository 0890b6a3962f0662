"""What shows whether a sampler or a stream has repeated itself, when a pass is resumed."""

from __future__ import annotations

import array
import dataclasses
import sys
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from plait import Tensor

# A glimpse takes this many items of a container, to this depth, and values of an array.
_ITEMS, _DEPTH, _VALUES = 6, 3, 8
# A glimpse costs as much as a cheap batch, so after the first batches few get one.
_FIRST_BATCHES, _INTERVAL = 16, 16


class IndexChecksum:
    """Of all the indices so far. `weak` leaves out those that are not integers."""

    value = weak = 0

    def add(self, indices: Any) -> None:
        """Takes in those of one batch."""
        try:
            exact = rough = array.array("q", indices).tobytes()
        except (TypeError, ValueError, OverflowError, RuntimeError):
            exact, rough = _summaries(indices)[0], b"?"
        self.value, self.weak = zlib.crc32(exact, self.value), zlib.crc32(rough, self.weak)


class StreamChecksum:
    """Of glimpses of a stream's first batches, and of a recent one.

    Those in between are left out, so that another processor's rounding is unlikely to change it.
    Its upper half is of the labels alone: the integers, strings and vectors of integers.
    """

    value = 0

    def over(self, batches: Iterator[Any], is_batched: bool) -> Iterator[Any]:
        """The batches, each of which is taken in before it is given."""
        first = 0, 0
        for number, batch in enumerate(batches):
            if number < _FIRST_BATCHES or number % _INTERVAL == 0:
                samples = (batch[0], batch[-1]) if is_batched else batch
                whole, labels = map(zlib.crc32, _summaries(samples), first)
                self.value = (labels % 2**31) << 32 | whole
                if number < _FIRST_BATCHES:
                    first = whole, labels
            yield batch

    @staticmethod
    def labels_of(checksum: int) -> int:
        """The part that random transforms leave alone."""
        return checksum >> 32


def not_repeated(is_stream: bool, batches: int) -> RuntimeError:
    """The error for a checksum that differs."""
    reason = (
        "stream did not repeat its order and its samples. It needs the same data and epoch. Its "
        "order may follow from a generator that it holds, or from a global one that the loop "
        "does not draw from."
        if is_stream
        else "sampler did not repeat its order. It needs the same data and epoch, and a generator "
        "or state_dict for its randomness."
    )
    return RuntimeError(f"DataLoader: cannot resume after batch {batches}, as the {reason}")


def _summaries(value: Any) -> tuple[bytes, bytes]:
    """Of the value and of its labels. They are quick to make, and the same in any process."""
    labels: list[Any] = []
    others: list[Any] = []
    _glimpse(value, _DEPTH, labels, others)
    return ascii((labels, others)).encode(), ascii(labels).encode()


def _glimpse(value: Any, depth: int, labels: list[Any], others: list[Any]) -> None:
    if isinstance(value, int):
        labels.append(hex(value))
    elif isinstance(value, float):
        others.append(f"{value:.3g}")
    elif isinstance(value, str | bytes):
        labels.append((len(value), value[:32], value[-32:]))
    elif (values := _some_values(value)) is not None:
        for item in values:
            _glimpse(item, 0, labels if value.ndim < 2 else others, others)
        others.append(tuple(value.shape))
    elif depth > 0:
        for item in _some_items(value):
            _glimpse(item, depth - 1, labels, others)


def _some_values(value: Any) -> list[Any] | None:
    """None unless it is a tensor or an array."""
    flat: Any
    if isinstance(value, Tensor):
        # Reading a device's tensor would wait for the device.
        if not value.is_cpu:
            return []
        flat = value.detach().reshape(-1)
    elif (np := sys.modules.get("numpy")) and isinstance(value, np.ndarray | np.generic):
        flat = np.asarray(value).flat
    else:
        return None
    return list(flat[:: len(flat) // _VALUES + 1].tolist())


def _some_items(value: Any) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        return value[:_ITEMS]
    if isinstance(value, dict):
        # The order of keys that came from a set differs between processes.
        return [value[key] for key in sorted(k for k in value if isinstance(k, str))[:_ITEMS]]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)[:_ITEMS]]
    return ()
