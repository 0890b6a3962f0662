"""Pipes that join several streams, and that split one."""

from collections.abc import Callable, Iterator
from typing import Any, Literal

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_function, check_sources, length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.iter._branches import (
    _DemultiplexerIterDataPipe,
    _ForkerIterDataPipe,
)

__all__ = [
    "ConcaterIterDataPipe",
    "DemultiplexerIterDataPipe",
    "ForkerIterDataPipe",
    "MultiplexerIterDataPipe",
    "ZipperIterDataPipe",
]


@functional_datapipe("concat")
class ConcaterIterDataPipe(IterDataPipe[Any]):
    """One stream after another."""

    def __init__(self, *datapipes: IterDataPipe[Any]) -> None:
        check_sources(datapipes, IterDataPipe)
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        for datapipe in self.datapipes:
            yield from datapipe

    def __len__(self) -> int:
        return sum(length_of(datapipe, self) for datapipe in self.datapipes)


@functional_datapipe("zip")
class ZipperIterDataPipe(IterDataPipe[tuple[Any, ...]]):
    """Tuples of one item from each stream, until the shortest ends."""

    def __init__(self, *datapipes: IterDataPipe[Any]) -> None:
        if not all(isinstance(datapipe, IterDataPipe) for datapipe in datapipes):
            raise TypeError("All inputs are required to be `IterDataPipe` for `ZipIterDataPipe`.")
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        yield from zip(*self.datapipes, strict=False)

    def __len__(self) -> int:
        return min((length_of(datapipe, self) for datapipe in self.datapipes), default=0)


@functional_datapipe("mux")
class MultiplexerIterDataPipe(IterDataPipe[Any]):
    """One item from each stream in turn, for as many whole turns as there are."""

    def __init__(self, *datapipes: IterDataPipe[Any]) -> None:
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        for turn in zip(*self.datapipes, strict=False):
            yield from turn

    def __len__(self) -> int:
        turns = min((length_of(datapipe, self) for datapipe in self.datapipes), default=0)
        return turns * len(self.datapipes)


@functional_datapipe("fork")
class ForkerIterDataPipe(IterDataPipe[Any]):
    """A list of pipes that each give the whole stream. For one instance, it is `datapipe` itself.

    One may be `buffer_size` items ahead of another, or with -1 any number. They get the same
    objects, unless `copy` is "shallow" or "deep".
    """

    def __new__(
        cls,
        datapipe: IterDataPipe[Any],
        num_instances: int,
        buffer_size: int = 1000,
        copy: Literal["shallow", "deep"] | None = None,
    ) -> Any:
        if num_instances == 1:
            return datapipe
        return _ForkerIterDataPipe(datapipe, num_instances, buffer_size, copy).branches()


@functional_datapipe("demux")
class DemultiplexerIterDataPipe(IterDataPipe[Any]):
    """A list of pipes, where each item goes to number `classifier_fn(item)`.

    With `drop_none`, None drops the item. In all, `buffer_size` items may wait for their pipes, or
    with -1 any number.
    """

    def __new__(
        cls,
        datapipe: IterDataPipe[Any],
        num_instances: int,
        classifier_fn: Callable[[Any], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> Any:
        check_function(classifier_fn)
        return _DemultiplexerIterDataPipe(
            datapipe, num_instances, classifier_fn, drop_none, buffer_size
        ).branches()
