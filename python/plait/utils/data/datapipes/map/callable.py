"""A pipe that calls a function on each item."""

from collections.abc import Callable
from typing import Any, TypeVar

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_function
from plait.utils.data.datapipes.datapipe import MapDataPipe
from plait.utils.data.dataset import _length

__all__ = ["MapperMapDataPipe", "default_fn"]

T_co = TypeVar("T_co", covariant=True)


def default_fn(data: Any) -> Any:
    """Returns `data`."""
    return data


@functional_datapipe("map")
class MapperMapDataPipe(MapDataPipe[T_co]):
    """`fn` of each item."""

    def __init__(self, datapipe: MapDataPipe[Any], fn: Callable[[Any], T_co] = default_fn) -> None:
        check_function(fn)
        self.datapipe = datapipe
        self.fn = fn

    def __getitem__(self, index: Any) -> T_co:
        return self.fn(self.datapipe[index])

    def __len__(self) -> int:
        return _length(self.datapipe)
