"""Where a pipeline starts."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from plait.utils.data.datapipes._shared import copied
from plait.utils.data.datapipes.datapipe import MapDataPipe

__all__ = ["SequenceWrapperMapDataPipe"]

T = TypeVar("T")


class SequenceWrapperMapDataPipe(MapDataPipe[T]):
    """The items of a sequence or mapping. It keeps a deep copy, unless `deepcopy` is False."""

    def __init__(self, sequence: Sequence[T] | Mapping[Any, T], deepcopy: bool = True) -> None:
        self.sequence = copied(sequence, "sequence") if deepcopy else sequence

    def __getitem__(self, index: Any) -> T:
        item: T = self.sequence[index]
        return item

    def __len__(self) -> int:
        return len(self.sequence)
