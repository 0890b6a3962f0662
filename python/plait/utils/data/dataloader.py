"""The loader, which turns a dataset into batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, Generic, TypeVar

import plait
from plait import Generator, Tensor
from plait.utils.data._collate import default_collate, default_convert
from plait.utils.data.dataset import Dataset, IterableDataset, Subset, TensorDataset, _samples
from plait.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    _batch_count,
    _batches,
    _check_batching,
)

__all__ = ["DataLoader", "default_collate", "default_convert"]

T_co = TypeVar("T_co", covariant=True)

# The samplers are built from these, so a later change would have no effect.
_FIXED = ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler", "num_workers")


class DataLoader(Generic[T_co]):
    """Iterates over a dataset in batches, or sample by sample with `batch_size=None`.

    Samples are loaded in the calling process, so `num_workers` and the options of workers are
    refused. As in PyTorch, `worker_init_fn` is accepted, and has no worker to run in.
    `pin_memory`, `pin_memory_device` and `in_order` are speed hints, and change nothing.
    """

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _refuse_workers(
            num_workers,
            timeout=timeout != 0,
            multiprocessing_context=multiprocessing_context is not None,
            prefetch_factor=prefetch_factor is not None,
            persistent_workers=persistent_workers,
        )
        if sampler is not None and shuffle:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or sampler is not None or drop_last:
                raise ValueError(
                    "batch_sampler option is mutually exclusive with batch_size, shuffle, sampler, "
                    "and drop_last"
                )
            batch_size = None
        elif batch_size is not None:
            _check_batching(batch_size, drop_last)
        elif drop_last:
            raise ValueError(
                "batch_size=None option disables auto-batching and is mutually exclusive with "
                "drop_last"
            )

        if isinstance(dataset, IterableDataset):
            if shuffle or sampler is not None or batch_sampler is not None:
                raise ValueError(
                    "DataLoader with IterableDataset: expected unspecified shuffle, sampler and "
                    "batch_sampler options"
                )
        else:
            if sampler is None:
                sized: Any = dataset
                sampler = (
                    RandomSampler(sized, generator=generator)
                    if shuffle
                    else SequentialSampler(sized)
                )
            if batch_size is not None:
                batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            batched = batch_size is not None or batch_sampler is not None
            collate_fn = default_collate if batched else default_convert

        self.dataset = dataset
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn: Callable[[Any], Any] = collate_fn
        self.pin_memory = pin_memory
        self.generator = generator
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.prefetch_factor = prefetch_factor
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and "collate_fn" in vars(self):
            raise ValueError(f"{name} attribute should not be set after DataLoader is initialized")
        super().__setattr__(name, value)

    def __iter__(self) -> _Epoch:
        return _Epoch(self)

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
        length = len(self.dataset)  # type: ignore[arg-type]
        return _batch_count(length, self.batch_size or 1, self.drop_last)


class _Epoch:
    """One pass over a loader. It has the loader's length."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._batches = _load_all(loader)

    def __iter__(self) -> _Epoch:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._loader)


def _load_all(loader: DataLoader[Any]) -> Iterator[Any]:
    dataset = loader.dataset
    if isinstance(dataset, IterableDataset):
        if loader.batch_size is None:
            return map(loader.collate_fn, dataset)
        return map(loader.collate_fn, _batches(dataset, loader.batch_size, loader.drop_last))
    if loader.batch_sampler is None:
        return (loader.collate_fn(dataset[index]) for index in loader.sampler)
    return map(partial(_load_batch, loader), loader.batch_sampler)


def _load_batch(loader: DataLoader[Any], indices: Sequence[Any]) -> Any:
    if loader.collate_fn is default_collate and (rows := _gather_rows(loader.dataset, indices)):
        return rows
    return loader.collate_fn(_samples(loader.dataset, indices))


def _gather_rows(dataset: Dataset[Any], indices: Sequence[Any]) -> list[Tensor] | None:
    """A batch of a plain `TensorDataset`, or of subsets of one, at one op for each tensor."""
    while type(dataset) is Subset and type(dataset.dataset) in (Subset, TensorDataset):
        indices = [dataset.indices[index] for index in indices]
        dataset = dataset.dataset
    if type(dataset) is not TensorDataset or type(indices) is not list or not indices:
        return None
    if not all(type(index) is int and index >= 0 for index in indices):
        return None
    if max(indices) >= len(dataset):
        raise IndexError(f"index {max(indices)} is out of bounds for {len(dataset)} samples")
    rows = plait.tensor(indices)
    return [tensor.index_select(0, rows.to(tensor.device)) for tensor in dataset.tensors]


def _refuse_workers(num_workers: int, **given: bool) -> None:
    if num_workers < 0:
        raise ValueError(f"DataLoader: expected non-negative num_workers, but got {num_workers}")
    if num_workers > 0:
        raise NotImplementedError(
            f"DataLoader: expected num_workers=0, but got {num_workers}; "
            "samples are loaded in the calling process"
        )
    for name, is_given in given.items():
        if is_given:
            raise ValueError(f"DataLoader: {name} applies to workers, but num_workers is 0")
