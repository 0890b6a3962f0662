"""Collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

import plait
from plait import Generator, Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples by index. Subclasses define `__getitem__`, and usually `__len__`.

    A `__getitems__(indices)` that returns a list of samples is used for whole batches.
    """

    # Batches come from a loader, which is built on datasets, so `batched` supplies this.
    _plait_set_attrs: ClassVar[Callable[..., None]]

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError("Subclasses of Dataset should implement __getitem__.")

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ConcatDataset([self, other])

    def set_attrs(self, **attrs: Any) -> Self:
        """Makes iteration give batches from now on, and returns this dataset.

        The attributes are those of `BatchedDataset`, and any that this dataset already has.
        """
        self._plait_set_attrs(**attrs)
        return self


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. Subclasses define `__iter__`."""

    def __add__(self, other: Dataset[T_co]) -> Dataset[T_co]:
        return ChainDataset([self, other])


class _SizeMismatch(AssertionError, ValueError):
    """PyTorch asserts in `TensorDataset` what is a ValueError in `StackDataset`."""


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is the tuple of every tensor's row `i`."""

    def __init__(self, *tensors: Tensor) -> None:
        for tensor in tensors:
            if not callable(getattr(tensor, "size", None)):
                raise TypeError(f"TensorDataset: expected tensors, but got {type(tensor).__name__}")
        lengths = [tensor.size(0) for tensor in tensors]
        if len(set(lengths)) > 1:
            raise _SizeMismatch(f"Size mismatch between tensors: their lengths are {lengths}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[T_co]):
    """Sample `i` holds every dataset's sample `i`: in a tuple, or in a dict if they are named."""

    def __init__(self, *args: Dataset[Any], **kwargs: Dataset[Any]) -> None:
        if args and kwargs:
            raise ValueError(
                "Supported either ``tuple``- (via ``args``) or``dict``- (via ``kwargs``) like "
                "input/output, but both types are given."
            )
        lengths = [_length(dataset) for dataset in args or kwargs.values()]
        if not lengths:
            raise ValueError("At least one dataset should be passed")
        if len(set(lengths)) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {lengths}")
        self.datasets: tuple[Dataset[Any], ...] | dict[str, Dataset[Any]] = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)

    def __getitems__(self, indices: list[int]) -> list[Any]:
        if _customizes_samples(self, StackDataset):
            return [self[index] for index in indices]
        if isinstance(self.datasets, dict):
            rows = _rows(self.datasets.values(), indices)
            return [dict(zip(self.datasets, row, strict=True)) for row in rows]
        return _rows(self.datasets, indices)

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """The samples of several datasets, one dataset after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise AssertionError("datasets should not be an empty iterable")
        if any(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError("ConcatDataset does not support IterableDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, index: Any) -> T_co:
        if index < 0:
            if -index > len(self):
                raise ValueError("absolute value of index should not exceed dataset length")
            index = index + len(self)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        if part == len(self.datasets):
            raise IndexError(f"list index out of range: {index}, with {len(self)} samples")
        return self.datasets[part][index - self.cumulative_sizes[part - 1] if part else index]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[T_co]):
    """The samples of several streams, one stream after another."""

    def __init__(self, datasets: Iterable[Dataset[T_co]]) -> None:
        self.datasets = datasets

    def __iter__(self) -> Iterator[T_co]:
        for dataset in self.datasets:
            yield from _chainable(dataset)

    def __len__(self) -> int:
        if isinstance(self.datasets, Iterator):  # `list(self)` asks, and must not use it up
            raise TypeError("ChainDataset has no length when its datasets come from an iterator")
        return sum(_length(_chainable(dataset)) for dataset in self.datasets)


class Subset(Dataset[T_co]):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Dataset[T_co], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, index: Any) -> T_co:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: list[int]) -> list[T_co]:
        if _customizes_samples(self, Subset):
            return [self[index] for index in indices]
        return _samples(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _length(dataset: Any) -> int:
    return len(dataset)


def _samples(dataset: Dataset[T], indices: Sequence[Any]) -> list[T]:
    if callable(get_items := getattr(dataset, "__getitems__", None)):
        return cast("list[T]", get_items(indices))
    return [dataset[index] for index in indices]


def _customizes_samples(dataset: Any, base: Any) -> bool:
    """Whether a subclass has a `__getitem__` of its own that `base.__getitems__` would bypass."""
    kind = type(dataset)
    return kind.__getitem__ is not base.__getitem__ and kind.__getitems__ is base.__getitems__


def _rows(datasets: Iterable[Dataset[Any]], indices: list[int]) -> list[tuple[Any, ...]]:
    columns = [_samples(dataset, indices) for dataset in datasets]
    for column in columns:
        if len(column) != len(indices):
            raise ValueError(
                f"Nested dataset's output size mismatch. Expected {len(indices)}, got {len(column)}"
            )
    return list(zip(*columns, strict=True))


def _chainable(dataset: Dataset[T]) -> IterableDataset[T]:
    if not isinstance(dataset, IterableDataset):
        raise AssertionError("ChainDataset only supports IterableDataset")
    return dataset


def random_split(
    dataset: Dataset[T], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[T]]:
    """Deals the samples at random into subsets, by counts or by fractions that add up to 1."""
    return _split(dataset, lengths, lambda total: plait.randperm(total, generator=generator))


def _split(
    dataset: Dataset[T], lengths: Sequence[float], permute: Callable[[int], Tensor]
) -> list[Subset[T]]:
    total = _length(dataset)
    counts = cast("Sequence[int]", lengths)
    if math.isclose(sum(lengths), 1):
        counts = _shares(total, lengths)
    if any(count < 0 for count in counts):
        raise ValueError(f"random_split: expected no negative length, but got {list(lengths)}")
    if sum(counts) != total:
        raise ValueError(
            "Sum of input lengths does not equal the length of the input dataset! "
            f"Expected {total}, but got {sum(counts)}"
        )
    order = permute(total).tolist()
    ends = itertools.accumulate(counts)
    return [Subset(dataset, order[end - n : end]) for end, n in zip(ends, counts, strict=True)]


def _shares(total: int, fractions: Sequence[float]) -> list[int]:
    """Rounds each share down, and hands out what is left one by one."""
    for position, fraction in enumerate(fractions):
        if not 0 <= fraction <= 1:
            raise ValueError(f"Fraction at index {position} is not between 0 and 1")
    counts = [math.floor(total * fraction) for fraction in fractions]
    for turn in range(total - sum(counts)):
        counts[turn % len(counts)] += 1
    for position, count in enumerate(counts):
        if count == 0:
            warnings.warn(
                f"Length of split at index {position} is 0. This might result in an empty dataset.",
                stacklevel=4,
            )
    return counts
