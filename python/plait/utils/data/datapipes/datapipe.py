"""The base classes of datapipes."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from plait.utils.data.datapipes import _passes
from plait.utils.data.dataset import Dataset, IterableDataset

__all__ = ["DataChunk", "IterDataPipe", "MapDataPipe"]

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class DataChunk(list[T]):
    """The list that `batch` and `groupby` make. `items` keeps its first order."""

    def __init__(self, items: Iterable[T]) -> None:
        self.items = list(items)
        super().__init__(self.items)

    def as_str(self, indent: str = "") -> str:
        """The list, with `str` of each item."""
        return f"{indent}[{', '.join(map(str, self))}]"

    def raw_iterator(self) -> Iterator[T]:
        """Iterates over `items`."""
        return iter(self.items)


class _Chainable:
    """Offers each registered function as a method, which gets the pipe as its first argument."""

    functions: ClassVar[dict[str, Callable[..., Any]]]
    # Pipes written for PyTorch consult this in their own `__getstate__`.
    getstate_hook: ClassVar[Callable[[Any], Any] | None] = None
    _plait_builtins: ClassVar[str]

    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None:
        """Makes `pipe.function_name(...)` call `function(pipe, ...)`."""
        cls._plait_functions()[function_name] = function

    @classmethod
    def register_datapipe_as_function(
        cls, function_name: str, cls_to_register: Callable[..., Any]
    ) -> None:
        """Like `register_function`, but refuses a name that is taken."""
        if function_name in cls._plait_functions():
            raise ValueError(
                f"Unable to add DataPipe function name {function_name} as it is already taken"
            )
        cls.register_function(function_name, cls_to_register)

    @classmethod
    def _plait_functions(cls) -> dict[str, Callable[..., Any]]:
        importlib.import_module(cls._plait_builtins)  # which registers them
        return cls.functions

    def __getattr__(self, name: str) -> Any:
        function = self._plait_functions().get(name)
        if function is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        method = functools.partial(function, self)
        method.__doc__ = function.__doc__
        return method

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._plait_functions()]

    def __getstate__(self) -> Any:
        state, hook = super().__getstate__(), type(self).getstate_hook
        state = {} if state is None else state
        return hook(state) if hook else state

    def __repr__(self) -> str:
        return type(self).__qualname__


class IterDataPipe(_Chainable, IterableDataset[T_co]):
    """A stream that other steps can be chained to, as in `pipe.map(f).batch(8)`.

    Subclasses define `__iter__`, and `reset` if a pass leaves state behind. A pipe has one iterator
    at a time: starting a pass makes the iterator of the last one raise.
    """

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}
    _plait_builtins = f"{__package__}.iter"
    _valid_iterator_id: int | None = None
    _number_of_samples_yielded = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _passes.supervise(cls)

    def __iter__(self) -> Iterator[T_co]:
        if not isinstance(self, Iterator):
            raise TypeError(f"{type(self).__name__} defines neither __iter__ nor __next__")
        return self

    def reset(self) -> None:
        """Called at the start of each pass."""

    def _plait_begin_pass(self) -> Any:
        """Returns the token that `_plait_check_pass` accepts until the next pass begins."""
        last = self._valid_iterator_id
        self._valid_iterator_id = number = 0 if last is None else last + 1
        self._number_of_samples_yielded = 0
        self.reset()
        return number

    def _plait_check_pass(self, token: Any) -> None:
        if token != self._valid_iterator_id:
            raise RuntimeError(
                "This iterator has been invalidated because another iterator has been created "
                f"from the same IterDataPipe: {_passes.describe(self)}\n"
                "There is a single iterator per IterDataPipe. Use `.fork()` to read one twice."
            )


class MapDataPipe(_Chainable, Dataset[T_co]):
    """Samples by index that other steps can be chained to. Subclasses define `__getitem__`."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}
    _plait_builtins = f"{__package__}.map"
