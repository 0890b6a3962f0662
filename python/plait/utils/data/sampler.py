"""Orders in which to visit a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Generic, TypeVar

import plait
from plait import Generator, Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

# How many indices become Python objects at once.
_DRAWS = 4096


class Sampler(Generic[T_co]):
    """Yields indices. Subclasses define `__iter__`, and usually `__len__`."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError("Subclasses of Sampler should implement __iter__.")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order on each pass; all of them, unless `num_samples` is given."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        if not isinstance(replacement, bool):
            raise TypeError(
                f"replacement should be a boolean value, but got replacement={replacement}"
            )
        _check_positive("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """The length of a pass."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, remaining = len(self.data_source), self.num_samples
        if remaining and not size:
            raise ValueError(
                f"RandomSampler: cannot draw {remaining} samples from an empty dataset"
            )
        generator = self.generator
        while remaining > 0:
            if self.replacement:
                count = min(remaining, _DRAWS)
                drawn = plait.randint(size, (count,), generator=generator, device="cpu")
            else:
                drawn = plait.randperm(size, generator=generator, device="cpu")[:remaining]
            remaining -= len(drawn)
            if remaining and generator is self.generator:
                # The rest must not depend on how far ahead of the program a loader reads.
                generator = Generator().manual_seed(_draw_seed(generator))
            for start in range(0, len(drawn), _DRAWS):
                yield from drawn[start : start + _DRAWS].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order on each pass."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in plait.randperm(len(self.indices), generator=self.generator).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_positive("num_samples", num_samples)
        _check_flag("replacement", replacement)
        self.weights = plait.as_tensor(weights, dtype=plait.float64)
        if self.weights.dim() != 1:
            raise ValueError(
                "weights should be a 1d sequence but given weights have shape "
                f"{tuple(self.weights.shape)}"
            )
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        yield from plait.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Groups another sampler's indices into lists. `drop_last` drops a short last one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_batching(batch_size, drop_last)
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return _batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]


def _draw_seed(generator: Generator | None) -> int:
    return int(plait.randint(2**62, (), generator=generator, device="cpu"))


def _check_positive(name: str, value: object) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueError(f"{name} should be a positive integer value, but got {name}={value}")


def _check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} should be a boolean value, but got {name}={value}")


def _check_batching(batch_size: int, drop_last: bool) -> None:
    _check_positive("batch_size", batch_size)
    _check_flag("drop_last", drop_last)


def _batches(items: Iterable[T], batch_size: int, drop_last: bool) -> Iterator[list[T]]:
    iterator = iter(items)
    while len(batch := list(itertools.islice(iterator, batch_size))) == batch_size:
        yield batch
    if batch and not drop_last:
        yield batch


def _batch_count(length: int, batch_size: int, drop_last: bool) -> int:
    return (length if drop_last else length + batch_size - 1) // batch_size
