"""Pipes that gather items into lists, and take lists apart."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_batch_size, check_function, length_of
from plait.utils.data.datapipes.datapipe import DataChunk, IterDataPipe
from plait.utils.data.sampler import _batch_count, _batches

__all__ = ["BatcherIterDataPipe", "GrouperIterDataPipe", "UnBatcherIterDataPipe"]


@functional_datapipe("batch")
class BatcherIterDataPipe(IterDataPipe[DataChunk[Any]]):
    """Lists of `batch_size` items. `drop_last` drops a short last one."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: Callable[[list[Any]], Any] = DataChunk,
    ) -> None:
        check_batch_size(batch_size)
        self.datapipe = datapipe
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.wrapper_class = wrapper_class

    def __iter__(self) -> Iterator[DataChunk[Any]]:
        for batch in _batches(self.datapipe, self.batch_size, self.drop_last):
            yield self.wrapper_class(batch)

    def __len__(self) -> int:
        return _batch_count(length_of(self.datapipe, self), self.batch_size, self.drop_last)


@functional_datapipe("unbatch")
class UnBatcherIterDataPipe(IterDataPipe[Any]):
    """Takes `unbatch_level` levels of lists apart, or with -1 all of them."""

    def __init__(self, datapipe: IterDataPipe[Any], unbatch_level: int = 1) -> None:
        self.datapipe = datapipe
        self.unbatch_level = unbatch_level

    def __iter__(self) -> Iterator[Any]:
        if self.unbatch_level < -1:
            raise ValueError("unbatch_level must be -1 or >= 0")
        yield from self._plait_flatten(self.datapipe, self.unbatch_level)

    def _plait_flatten(self, items: Iterable[Any], levels: int) -> Iterator[Any]:
        for item in items:
            if levels and isinstance(item, list):
                yield from self._plait_flatten(item, levels - 1)
            elif levels > 0:
                raise IndexError(
                    f"unbatch_level {self.unbatch_level} exceeds the depth of the DataPipe"
                )
            else:
                yield item


@functional_datapipe("groupby")
class GrouperIterDataPipe(IterDataPipe[Any]):
    """Lists of the items that share a key, or with `keep_key` pairs of the key and its list.

    A group leaves when it has `group_size` items, when the stream ends, or when `buffer_size` items
    are waiting and it is the largest. In that last case, one smaller than `guaranteed_group_size`
    (by default `group_size`) is an error, or with `drop_remaining` is dropped.
    """

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        group_key_fn: Callable[[Any], Any],
        *,
        keep_key: bool = False,
        buffer_size: int | None = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> None:
        check_function(group_key_fn)
        if group_size is not None and buffer_size is not None and not 0 < group_size <= buffer_size:
            raise AssertionError("group_size must be > 0 and <= buffer_size")
        if guaranteed_group_size is not None and not 0 < guaranteed_group_size <= (group_size or 0):
            raise AssertionError(
                "guaranteed_group_size must be > 0 and <= group_size and group_size must be set"
            )
        self.datapipe = datapipe
        self.group_key_fn = group_key_fn
        self.keep_key = keep_key
        self.max_buffer_size = buffer_size
        self.group_size = group_size
        self.guaranteed_group_size = guaranteed_group_size or group_size
        self.drop_remaining = drop_remaining
        self.wrapper_class = DataChunk

    def __iter__(self) -> Iterator[Any]:
        for key, group in self._plait_groups():
            yield (key, self.wrapper_class(group)) if self.keep_key else self.wrapper_class(group)

    def _plait_groups(self) -> Iterator[tuple[Any, list[Any]]]:
        groups: dict[Any, list[Any]] = {}
        waiting = 0
        for item in self.datapipe:
            key = self.group_key_fn(item)
            group = groups.setdefault(key, [])
            group.append(item)
            waiting += 1
            if len(group) != self.group_size:
                if waiting != self.max_buffer_size:
                    continue
                key, group = max(groups.items(), key=lambda entry: len(entry[1]))
            del groups[key]
            waiting -= len(group)
            if len(group) >= (self.guaranteed_group_size or 0):
                yield key, group
            elif not self.drop_remaining:
                raise RuntimeError(
                    f"Failed to group items: all {self.max_buffer_size} places of the buffer are "
                    f"taken, but the largest group, {key!r}, has only {len(group)} of "
                    f"{self.guaranteed_group_size} items"
                )
        yield from groups.items()
