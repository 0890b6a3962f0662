"""What the built-in pipes of both families have in common."""

from __future__ import annotations

import copy
import functools
import random
import warnings
from collections.abc import Sized
from typing import Any, Self, TypeVar

from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.sampler import _draw_seed

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Shuffling(IterDataPipe[T_co]):
    """A pipe whose order is random unless it is turned off."""

    _enabled = True
    _seed: int | None = None

    def set_shuffle(self, shuffle: bool = True) -> Self:
        """Turns shuffling on or off."""
        self._enabled = shuffle
        return self

    def set_seed(self, seed: int) -> Self:
        """Chooses the order of the next pass. Other passes draw from plait's generator."""
        self._seed = seed
        return self

    def _plait_take_generator(self) -> random.Random:
        seed, self._seed = self._seed, None
        return random.Random(_draw_seed(None) if seed is None else seed)


def length_of(source: object, pipe: object) -> int:
    """The length of a source of `pipe`, which is blamed if there is none."""
    if not isinstance(source, Sized):
        raise no_length(pipe)
    return len(source)


def stated_length(length: int, pipe: object) -> int:
    """A length that the user gave, where -1 stands for none."""
    if length == -1:
        raise no_length(pipe)
    return length


def no_length(pipe: object) -> TypeError:
    """A TypeError, because `list` then goes on without a length."""
    return TypeError(f"{type(pipe).__name__} instance doesn't have valid length")


def check_sources(sources: tuple[object, ...], family: type) -> None:
    if not sources:
        raise ValueError("Expected at least one DataPipe, but got nothing")
    if not all(isinstance(source, family) for source in sources):
        raise TypeError(f"Expected all inputs to be `{family.__name__}`")


def check_batch_size(batch_size: int) -> None:
    if batch_size <= 0:
        raise AssertionError("Batch size is required to be larger than 0!")


def check_function(fn: Any) -> None:
    """Refuses what cannot be called, and warns of what a spawned worker could not be sent."""
    if not callable(fn):
        raise TypeError(f"A callable function is expected, but {type(fn)} is provided.")
    fn = fn.func if isinstance(fn, functools.partial) else fn
    name = getattr(fn, "__qualname__", type(fn).__qualname__)
    if "<locals>" in name or name.endswith("<lambda>"):
        warnings.warn(
            f"{'Local' if '<locals>' in name else 'Lambda'} function is not supported by pickle, "
            "please use regular python function or functools.partial instead.",
            stacklevel=3,
        )


def columns_of(item: Any, input_col: Any) -> list[Any]:
    """The arguments that `input_col` picks from an item."""
    if isinstance(input_col, (list, tuple)):
        return [item[column] for column in input_col]
    return [item if input_col is None else item[input_col]]


def copied(source: T, noun: str) -> T:
    """A deep copy, or with a warning the source itself."""
    try:
        return copy.deepcopy(source)
    except TypeError:
        warnings.warn(
            f"The input {noun} can not be deepcopied, please be aware of in-place modification "
            "would affect source data.",
            stacklevel=3,
        )
        return source
