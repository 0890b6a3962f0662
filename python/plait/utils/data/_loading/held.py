"""Seeds the generators that a dataset holds, whose copies would repeat in each worker and pass."""

from __future__ import annotations

import bisect
from collections.abc import Iterable
from typing import Any

from plait.utils.data._loading.fetch import beneath_subsets, reads_as
from plait.utils.data._loading.generators import Handle
from plait.utils.data._loading.reach import search
from plait.utils.data._loading.seeding import batch_seed, salted
from plait.utils.data.dataset import ConcatDataset

# By a generator's path: a checksum of its first state. It goes into each seed, so that generators
# which were seeded differently stay different, and those which were seeded alike stay in step.
Salts = dict[str, int]
# By a generator's path: a checksum of its state when workers began a pass of a stream, and how many
# passes had begun from that state before. Workers draw from copies, so only the program changes it.
Repeats = dict[str, list[int]]


class HeldGenerators:
    """Those of a dataset, its transforms and a `collate_fn`, by their paths."""

    def __init__(self, dataset: Any, collate: Any, salts: Salts | None = None) -> None:
        self.salts = dict(salts or {})
        self._dataset = dataset
        self._whole, _ = beneath_subsets(dataset, [])
        self._common = search(collate, "collate_fn").generators
        # There may be thousands of parts, so a batch seeds only those that it reads.
        parts = self._whole.datasets if reads_as(self._whole, ConcatDataset) else [self._whole]
        self._parts = [search(part, f"dataset{number}") for number, part in enumerate(parts)]
        self._has_several = len(parts) > 1 and any(part.generators for part in self._parts)
        self.salts |= {n: h.checksum() for n, h in self.all().items() if n not in self.salts}

    def all(self) -> dict[str, Handle]:
        """A generator that several parts hold has a path in each."""
        return self._of_parts(range(len(self._parts)))

    def used_by(self, indices: Any, is_batched: bool) -> dict[str, Handle]:
        """Those that a batch can draw from."""
        if not self._has_several:
            return self._of_parts([0])
        ends = self._whole.cumulative_sizes
        try:
            _, places = beneath_subsets(self._dataset, indices if is_batched else [indices])
            parts = {bisect.bisect_right(ends, place % ends[-1]) for place in places}
        except (LookupError, TypeError, ZeroDivisionError):
            return self.all()  # the dataset will name what is wrong with the index
        return self._of_parts(sorted(parts))

    def seed(self, handles: dict[str, Handle], seed: int) -> None:
        """For a map-style dataset."""
        for name, handle in handles.items():
            handle.seed(salted(seed, self.salts[name]))

    def repeats_after(self, last: Repeats) -> Repeats:
        """Those of a stream's next pass."""
        repeats = {}
        for name, handle in self.all().items():
            checksum = handle.checksum()
            before, count = last.get(name, (None, 0))
            repeats[name] = [checksum, count + 1 if checksum == before else 0]
        return repeats

    def seed_stream(self, repeats: Repeats, worker: int, seed: int, has_init_fn: bool) -> None:
        """Workers and ranks that take shares of one order lose samples unless they draw alike.

        So what may decide the order gets nothing from `seed`, which can differ between ranks.
        """
        (stream,) = self._parts
        shards = stream.shards or has_init_fn
        lane = 0 if shards else worker
        # Any others were made in this worker, and are the program's own.
        known = [(h, h.checksum(), repeats[n][1]) for n, h in self.all().items() if n in repeats]
        for handle, salt, count in known:
            if shards and handle.identity not in stream.ordering:
                handle.seed(salted(seed, salt))
            elif lane or count:
                handle.seed(salted(batch_seed(0, lane, count), salt))

    def _of_parts(self, numbers: Iterable[int]) -> dict[str, Handle]:
        handles = dict(self._common)
        for number in numbers:
            handles.update(self._parts[number].generators)
        return handles
