"""Reads a dataset's samples, in this process or in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import plait
from plait import Tensor
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.dataset import StackDataset, Subset, TensorDataset, _samples
from plait.utils.data.graph_settings import apply_random_seed
from plait.utils.data.sampler import _batches


def reads_as(dataset: object, base: type[Any]) -> bool:
    """Whether it is a `base` that gives its samples just as `base` does."""
    return isinstance(dataset, base) and all(
        getattr(type(dataset), name, None) is getattr(base, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def beneath_subsets(dataset: Any, indices: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
    """The dataset that holds the samples, and their indices in it."""
    while reads_as(dataset, Subset):
        dataset, indices = dataset.dataset, [dataset.indices[index] for index in indices]
    return dataset, indices


def gather_rows(dataset: Any, indices: Sequence[Any]) -> list[Tensor] | None:
    """A batch of a plain `TensorDataset`, or of subsets of one, at one op for each tensor."""
    dataset, indices = beneath_subsets(dataset, indices)
    if not reads_as(dataset, TensorDataset) or type(indices) is not list or not indices:
        return None
    if not all(type(index) is int and index >= 0 for index in indices):
        return None
    if max(indices) >= (length := dataset.tensors[0].size(0)):
        raise IndexError(f"index {max(indices)} is out of bounds for {length} samples")
    rows = plait.tensor(indices, device="cpu")
    return [tensor.index_select(0, rows.to(tensor.device)) for tensor in dataset.tensors]


def read_samples(
    dataset: Any,
    indices: Any,
    is_batched: bool,
    seed: int | None,
    on_sample: Callable[[int], None],
) -> Any:
    """What a map-style dataset gives to `collate_fn`.

    `on_sample` hears the position of the sample that is read next, if they come one by one.
    """
    if not is_batched:
        on_sample(0)
        return dataset[indices]
    dataset, indices = beneath_subsets(dataset, indices)
    if _reads_whole_batches(dataset):
        return _samples(dataset, indices)
    samples = []
    for position, index in enumerate(indices):
        on_sample(position)
        if seed is not None:
            plait.manual_seed(seed + position)
        samples.append(dataset[index])
    return samples


def _reads_whole_batches(dataset: Any) -> bool:
    """The built-in wrappers only pass `__getitems__` on, which hides the sample that fails."""
    dataset, _ = beneath_subsets(dataset, [])
    if reads_as(dataset, StackDataset):
        parts = dataset.datasets
        return any(map(_reads_whole_batches, parts.values() if isinstance(parts, dict) else parts))
    return callable(getattr(dataset, "__getitems__", None))


def name_samples(indices: Any, is_batched: bool, position: int | None) -> str:
    """For messages: the sample at `position`, or else all of them."""
    if not is_batched:
        return f"sample {indices}"
    names = [str(index) for index in indices]
    if position is not None and position < len(names):
        return f"sample {names[position]}"
    return f"samples [{', '.join(names[:64])}{', ...' * (len(names) > 64)}]"


def stream_batches(dataset: Any, size: int | None, drop_last: bool, seed: int) -> Iterator[Any]:
    """What an iterable dataset gives to `collate_fn`. Equal seeds shuffle a datapipe alike."""
    if isinstance(dataset, IterDataPipe):
        apply_random_seed(dataset, plait.Generator().manual_seed(seed))
    return iter(dataset) if size is None else _batches(iter(dataset), size, drop_last)
