"""Pipes that call a function on each item."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from plait.utils.data._collate import default_collate
from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import check_function, columns_of, length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.utils.common import validate_input_col

__all__ = ["CollatorIterDataPipe", "MapperIterDataPipe"]

T_co = TypeVar("T_co", covariant=True)


@functional_datapipe("map")
class MapperIterDataPipe(IterDataPipe[T_co]):
    """`fn` of each item, or each item with `fn` of its `input_col` in the place of that.

    `input_col` is an index or key, or a list of them. With `output_col` the inputs stay, and the
    result goes there; -1 appends it. Lists and dicts are changed in place.
    """

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        fn: Callable[..., Any],
        input_col: Any = None,
        output_col: Any = None,
    ) -> None:
        check_function(fn)
        if input_col is None and output_col is not None:
            raise ValueError("`output_col` must be None when `input_col` is None.")
        if isinstance(output_col, (list, tuple)):
            if len(output_col) != 1:
                raise ValueError("`output_col` must be a single-element list or tuple")
            (output_col,) = output_col
        validate_input_col(fn, input_col)
        self.datapipe = datapipe
        self.fn = fn
        self.input_col = input_col
        self.output_col = output_col

    def __iter__(self) -> Iterator[T_co]:
        # Not `map`, which would take a StopIteration from `fn` for the end of the stream.
        for item in self.datapipe:
            yield self.fn(item) if self.input_col is None else self._apply_fn(item)

    def __len__(self) -> int:
        return length_of(self.datapipe, self)

    def _apply_fn(self, item: Any) -> Any:
        inputs = self.input_col if isinstance(self.input_col, (list, tuple)) else [self.input_col]
        result = self.fn(*columns_of(item, inputs))
        row = list(item) if isinstance(item, tuple) else item
        if self.output_col is None:
            row[inputs[0]] = result
            # From the back, so that the positions of the others hold.
            spent = [c % len(row) if isinstance(row, list) else c for c in inputs[1:]]
            for column in sorted(spent, reverse=True) if isinstance(row, list) else spent:
                del row[column]
        elif self.output_col == -1:
            row.append(result)
        else:
            row[self.output_col] = result
        return tuple(row) if isinstance(item, tuple) else row


@functional_datapipe("collate")
class CollatorIterDataPipe(MapperIterDataPipe[Any]):
    """Turns each list of samples into a batch, with `collate_fn` or else with `conversion`."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        conversion: Callable[..., Any] = default_collate,
        collate_fn: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(datapipe, conversion if collate_fn is None else collate_fn)
