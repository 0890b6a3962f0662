"""What a pass reads of its loader."""

from collections.abc import Callable
from typing import Any, Protocol

from plait import Generator
from plait.utils.data.dataset import Dataset


class Loader(Protocol):
    """The attributes of `DataLoader`, which is built on this package."""

    dataset: Dataset[Any]
    batch_size: int | None
    drop_last: bool
    sampler: Any
    batch_sampler: Any
    collate_fn: Callable[[Any], Any]
    generator: Generator | None
    native: bool | None
    num_workers: int
    persistent_workers: bool
    prefetch_factor: int | None
    in_order: bool
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any

    def __len__(self) -> int: ...
