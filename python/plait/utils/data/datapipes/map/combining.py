"""Pipes that join several others."""

from collections.abc import Sized
from typing import Any

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_sources
from plait.utils.data.datapipes.datapipe import MapDataPipe
from plait.utils.data.dataset import _length

__all__ = ["ConcaterMapDataPipe", "ZipperMapDataPipe"]


class _Joiner(MapDataPipe[Any]):
    def __init__(self, *datapipes: MapDataPipe[Any]) -> None:
        check_sources(datapipes, MapDataPipe)
        check_sources(datapipes, Sized)
        self.datapipes = datapipes


@functional_datapipe("concat")
class ConcaterMapDataPipe(_Joiner):
    """The items of one pipe after those of another."""

    def __getitem__(self, index: int) -> Any:
        position = index + len(self) if index < 0 else index
        for datapipe in self.datapipes:
            if 0 <= position < (length := _length(datapipe)):
                return datapipe[position]
            position = position - length
        raise IndexError(f"Index {index} is out of range.")

    def __len__(self) -> int:
        return sum(map(_length, self.datapipes))


@functional_datapipe("zip")
class ZipperMapDataPipe(_Joiner):
    """Item `i` is the tuple of every pipe's item `i`."""

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(_item(datapipe, index) for datapipe in self.datapipes)

    def __len__(self) -> int:
        return min(map(_length, self.datapipes))


def _item(datapipe: MapDataPipe[Any], index: Any) -> Any:
    try:
        return datapipe[index]
    except IndexError as error:
        raise IndexError(
            f"Index {index} is out of range for one of the input MapDataPipes {datapipe}."
        ) from error
