"""A pipe that leaves items out."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_function, columns_of
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.utils.common import StreamWrapper, validate_input_col

__all__ = ["FilterIterDataPipe"]

T_co = TypeVar("T_co", covariant=True)


@functional_datapipe("filter")
class FilterIterDataPipe(IterDataPipe[T_co]):
    """The items for which `filter_fn` is True. It gets the item, or the item's `input_col`.

    Streams in the other items are closed.
    """

    def __init__(
        self, datapipe: IterDataPipe[T_co], filter_fn: Callable[..., bool], input_col: Any = None
    ) -> None:
        check_function(filter_fn)
        validate_input_col(filter_fn, input_col)
        self.datapipe = datapipe
        self.filter_fn = filter_fn
        self.input_col = input_col

    def __iter__(self) -> Iterator[T_co]:
        for item in self.datapipe:
            keep = self.filter_fn(*columns_of(item, self.input_col))
            if not isinstance(keep, bool):
                raise ValueError(
                    "Boolean output is required for `filter_fn` of FilterIterDataPipe, got "
                    f"{type(keep)}"
                )
            if keep:
                yield item
            else:
                StreamWrapper.close_streams(item)
