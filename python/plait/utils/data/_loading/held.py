"""Seeds the generators that a dataset holds, whose copies would repeat in each worker and pass."""

from __future__ import annotations

import bisect
import zlib
from collections.abc import Iterable
from typing import Any

from plait.utils.data._loading.fetch import beneath_subsets, reads_as
from plait.utils.data._loading.generators import Handle
from plait.utils.data._loading.reach import find_generators
from plait.utils.data._loading.seeding import salted
from plait.utils.data.dataset import ConcatDataset, IterableDataset

# By a generator's path: a checksum of its first state. It goes into each seed, so that generators
# which were seeded differently stay different, and those which were seeded alike stay in step.
Salts = dict[str, int]


class HeldGenerators:
    """Those of a dataset, its transforms and a `collate_fn`, by their paths."""

    def __init__(self, dataset: Any, collate: Any, salts: Salts | None = None) -> None:
        self.salts = dict(salts or {})
        self._dataset, self._shuffling = dataset, set[str]()
        self._whole, _ = beneath_subsets(dataset, [])
        self._common = self._find(collate, "collate_fn")
        # There may be thousands of parts, so a batch seeds only those that it reads.
        parts = self._whole.datasets if reads_as(self._whole, ConcatDataset) else [self._whole]
        self._parts = [self._find(part, f"dataset{number}") for number, part in enumerate(parts)]
        self._has_several = len(parts) > 1 and any(self._parts)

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
        """Leaves out a stream's shuffling: each worker may take its share of one common order."""
        for name, handle in handles.items():
            if name not in self._shuffling:
                handle.seed(salted(seed, self.salts[name]))

    def _of_parts(self, numbers: Iterable[int]) -> dict[str, Handle]:
        handles = dict(self._common)
        for number in numbers:
            handles.update(self._parts[number])
        return handles

    def _find(self, root: Any, name: str) -> dict[str, Handle]:
        found = find_generators(root, name)
        for path, (handle, shuffles) in found.items():
            if path not in self.salts:
                self.salts[path] = zlib.crc32(handle.save().encode())
            if shuffles and isinstance(root, IterableDataset):
                self._shuffling.add(path)
        return {path: one.handle for path, one in found.items()}
