"""Where a pipeline starts."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from plait.utils.data.datapipes._shared import copied, length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["IterableWrapperIterDataPipe"]

T = TypeVar("T")


class IterableWrapperIterDataPipe(IterDataPipe[T]):
    """The items of an iterable. Each pass reads a deep copy, unless `deepcopy` is False."""

    def __init__(self, iterable: Iterable[T], deepcopy: bool = True) -> None:
        self.iterable = iterable
        self.deepcopy = deepcopy

    def __iter__(self) -> Iterator[T]:
        yield from copied(self.iterable, "iterable") if self.deepcopy else self.iterable

    def __len__(self) -> int:
        return length_of(self.iterable, self)
