"""A pipe that visits items in random order."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from plait.utils.data.datapipes._shared import Shuffling
from plait.utils.data.datapipes.datapipe import MapDataPipe
from plait.utils.data.dataset import _length

__all__ = ["ShufflerIterDataPipe"]

T_co = TypeVar("T_co", covariant=True)


class ShufflerIterDataPipe(Shuffling[T_co]):
    """A stream of the items at `indices`, or of all, in a new random order on each pass."""

    def __init__(
        self, datapipe: MapDataPipe[T_co], *, indices: Sequence[Any] | None = None
    ) -> None:
        self.datapipe = datapipe
        self.indices = range(_length(datapipe)) if indices is None else indices

    def __iter__(self) -> Iterator[T_co]:
        order = list(self.indices)
        if self._enabled:
            self._plait_take_generator().shuffle(order)
        for index in order:
            yield self.datapipe[index]

    def __len__(self) -> int:
        return len(self.indices)


MapDataPipe.register_datapipe_as_function("shuffle", ShufflerIterDataPipe)
