"""A pipe that gathers items into lists."""

from collections.abc import Callable
from typing import Any

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_batch_size, length_of
from plait.utils.data.datapipes.datapipe import DataChunk, MapDataPipe
from plait.utils.data.sampler import _batch_count

__all__ = ["BatcherMapDataPipe"]


@functional_datapipe("batch")
class BatcherMapDataPipe(MapDataPipe[Any]):
    """Lists of `batch_size` items. `drop_last` drops a short last one."""

    def __init__(
        self,
        datapipe: MapDataPipe[Any],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: Callable[[list[Any]], Any] = DataChunk,
    ) -> None:
        check_batch_size(batch_size)
        self.datapipe = datapipe
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.wrapper_class = wrapper_class

    def __getitem__(self, index: int) -> Any:
        start = (index + len(self) if index < 0 else index) * self.batch_size
        if start < 0:
            raise IndexError(f"Index {index} is out of bound.")
        batch = []
        try:
            # The source need not have a length, so only an IndexError tells where it ends.
            for position in range(start, start + self.batch_size):
                batch.append(self.datapipe[position])
        except IndexError as error:
            if self.drop_last or not batch:
                raise IndexError(f"Index {index} is out of bound.") from error
        return self.wrapper_class(batch)

    def __len__(self) -> int:
        return _batch_count(length_of(self.datapipe, self), self.batch_size, self.drop_last)
