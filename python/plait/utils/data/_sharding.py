"""How a dataset that batches itself is shared among ranks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from typing import Any

import plait
from plait.utils.data.sampler import Sampler, _batch_count, _draw_seed


class ShardedBatches(Sampler[list[Any]]):
    """This rank's part of each batch of the world. Rank 0 decides their order."""

    def __init__(
        self,
        count: int,
        sampler: Iterable[Any] | None,
        shuffle: bool,
        batch_size: int,
        drop_last: bool,
    ) -> None:
        self.rank = plait.distributed.get_rank()
        self._ranks = plait.distributed.get_world_size()
        if batch_size < self._ranks:
            raise ValueError(
                f"set_attrs: expected a batch_size of at least the {self._ranks} ranks that share "
                f"each batch, but got {batch_size}"
            )
        if sampler is not None and not isinstance(sampler, Sized):
            raise ValueError(
                "set_attrs: expected a sampler with a length, or with a `rank` if it is sharded "
                f"already, but got a {type(sampler).__name__}"
            )
        self._count = count if sampler is None else len(sampler)
        self._sampler, self._shuffle = sampler, shuffle
        self._batch_size, self._drop_last = batch_size, drop_last

    def __len__(self) -> int:
        return _batch_count(self._count, self._batch_size, self._drop_last)

    def __iter__(self) -> Iterator[list[Any]]:
        order = self._order()
        for start in range(0, len(self) * self._batch_size, self._batch_size):
            batch = order[start : start + self._batch_size]
            yield list(batch[self.rank :: self._ranks]) or [batch[self.rank % len(batch)]]

    def _order(self) -> list[Any] | range:
        if self._sampler is None and not self._shuffle:
            # A rank that iterated alone would take its share for the whole.
            plait.distributed.broadcast_object_list([None])
            return range(self._count)
        # Every rank draws, so that their generators stay in step.
        shared: list[Any] = [_draw_seed(None) if self._sampler is None else list(self._sampler)]
        plait.distributed.broadcast_object_list(shared)
        if self._sampler is not None:
            return list(shared[0])
        generator = plait.Generator().manual_seed(shared[0])
        return list(plait.randperm(self._count, generator=generator, device="cpu").tolist())
