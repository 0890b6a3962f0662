"""The loader, which turns a dataset into batches."""

from __future__ import annotations

import functools
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import plait
from plait import Generator
from plait.utils.data._collate import default_collate, default_convert
from plait.utils.data._loading.engine import PREFETCH_FACTOR
from plait.utils.data._loading.passes import Activity, Pass, choose_path
from plait.utils.data._loading.placing import PinningPass, PrefetchingPass
from plait.utils.data._loading.state import load_state, save_state
from plait.utils.data._loading.worker_info import get_worker_info
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.dataset import Dataset, IterableDataset
from plait.utils.data.graph_settings import apply_shuffle_settings
from plait.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    _batch_count,
    _check_batching,
)

if TYPE_CHECKING:
    from plait.utils.data._loading.pool import Worker

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

T_co = TypeVar("T_co", covariant=True)

# The samplers are built from these, so a later change would have no effect.
_FIXED = ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler", "persistent_workers")


class DataLoader(Generic[T_co]):
    """Iterates over a dataset in batches, or sample by sample with `batch_size=None`.

    The arguments are PyTorch's. With one seed, a map-style dataset gives the same batches for any
    `num_workers`. An image folder with built-in transforms is loaded by that many threads in C++
    instead of processes; `native` requires (True) or forbids (False) this, and `explain` tells.
    With a `device`, batches arrive there, and each is copied while the one before is in use.
    """

    native: bool | None = None
    _plait_device: plait.device | None = None
    __initialized = False

    def __init__(
        self,
        dataset: Dataset[T_co],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: object = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        native: bool | None = None,
        device: plait.device | str | int | None = None,
    ) -> None:
        _check_workers(num_workers, timeout, prefetch_factor, persistent_workers)
        if isinstance(dataset, IterableDataset):
            _check_stream(dataset, shuffle, sampler, batch_sampler)
        if isinstance(dataset, IterDataPipe):
            dataset, shuffle = apply_shuffle_settings(dataset, shuffle), None
        if sampler is not None and shuffle:
            raise ValueError("sampler option is mutually exclusive with shuffle")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or sampler is not None or drop_last:
                raise ValueError(
                    "batch_sampler option is mutually exclusive with batch_size, shuffle, sampler, "
                    "and drop_last"
                )
            batch_size = None
        elif batch_size is not None:
            _check_batching(batch_size, drop_last)
        elif drop_last:
            raise ValueError(
                "batch_size=None option disables auto-batching and is mutually exclusive with "
                "drop_last"
            )

        if not isinstance(dataset, IterableDataset):
            if sampler is None:
                sized: Any = dataset
                sampler = (
                    RandomSampler(sized, generator=generator)
                    if shuffle
                    else SequentialSampler(sized)
                )
            if batch_size is not None:
                batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            batched = batch_size is not None or batch_sampler is not None
            collate_fn = default_collate if batched else default_convert

        self.dataset = dataset
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.num_workers = num_workers
        self.collate_fn: Callable[[Any], Any] = collate_fn
        self.pin_memory = pin_memory
        self.generator = generator
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context: Any = multiprocessing_context
        self.prefetch_factor = prefetch_factor or (PREFETCH_FACTOR if num_workers else None)
        self.persistent_workers = persistent_workers
        self.pin_memory_device = pin_memory_device
        self.in_order = in_order
        self.native = native
        self._plait_device = None if device is None else plait.device(device)
        self.__initialized = True  # PyTorch's name, which some subclasses reset

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(
                f"{name} attribute should not be set after {type(self).__name__} is initialized"
            )
        if name == "num_workers":
            _check_workers(value)
        if name == "multiprocessing_context" and value is not None:
            value = _as_context(value, self.num_workers)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plait_activity"}

    def __iter__(self) -> Pass:
        return self._get_iterator()

    def _get_iterator(self) -> Pass:
        """Begins a pass. Subclasses may override it."""
        if self._plait_device is not None:
            return PrefetchingPass(self, self._plait_activity, self._plait_device)
        if self.pin_memory:
            device = self.pin_memory_device or plait.accelerator.current_accelerator()
            if device is not None and plait._C._device_count(plait.device(device)):
                return PinningPass(self, self._plait_activity, plait.device(device))
            warnings.warn(
                "'pin_memory' argument is set as true but no accelerator is found, then device "
                "pinned memory won't be used.",
                stacklevel=2,
            )
        return Pass(self, self._plait_activity)

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self.sampler if self.batch_sampler is None else self.batch_sampler)
        length = len(self.dataset)  # type: ignore[arg-type]
        count = _batch_count(length, self.batch_size or 1, self.drop_last)
        self._plait_activity.promised_length = count
        return count

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was delivered, as plain data."""
        return save_state(self, self._plait_activity)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop go on from there, with the batches that the first run would have had.

        The generators that decide the order return to their saved states, so that later passes
        agree too. Unless the loader has a `generator`, that includes plait's own.
        """
        load_state(self, self._plait_activity, state_dict)
        self._plait_activity.resumes = True

    def explain(self) -> str:
        """Which path the next pass will take, and why."""
        source = choose_path(self)
        if not isinstance(source, str):
            return (
                f"native: {source.threads} threads in C++, as this is an image folder with "
                "built-in transforms"
            )
        where = f"{self.num_workers} worker processes" if self.num_workers else "this process"
        return f"general: {where}, as {source}"

    @property
    def workers(self) -> list[Worker]:
        """The processes that are running, each with its `id` and `pid`."""
        return self._plait_activity.workers()

    def worker_status(self) -> str:
        """Who waits for whom. Another thread or a signal handler may ask while a loop is stuck."""
        return self._plait_activity.status()

    def terminate(self) -> None:
        """Ends the workers or threads at once, and with them any loop over this loader."""
        self._plait_activity.terminate()

    @functools.cached_property
    def _plait_activity(self) -> Activity:
        return Activity()


def _check_workers(
    num_workers: int, timeout: float = 0, prefetch: int | None = None, persistent: bool = False
) -> None:
    if operator.index(num_workers) < 0:
        raise ValueError(
            "num_workers option should be non-negative; use num_workers=0 to disable "
            f"multiprocessing. Got {num_workers}."
        )
    if timeout < 0 or math.isnan(timeout):
        raise ValueError(f"timeout option should be non-negative, but got {timeout}")
    if num_workers > 0:
        if prefetch is not None and operator.index(prefetch) < 1:
            raise ValueError(
                f"prefetch_factor option should be non-negative and not 0, but got {prefetch}"
            )
    elif prefetch is not None:
        raise ValueError(
            "prefetch_factor option could only be specified in multiprocessing.let num_workers > 0 "
            "to enable multiprocessing, otherwise set prefetch_factor to None."
        )
    elif persistent:
        raise ValueError("persistent_workers option needs num_workers > 0")
    elif timeout:
        raise ValueError("timeout option needs num_workers > 0")


def _check_stream(dataset: object, shuffle: object, sampler: object, batch_sampler: object) -> None:
    shuffles = shuffle and not isinstance(dataset, IterDataPipe)
    given = {"shuffle": shuffles or None, "sampler": sampler, "batch_sampler": batch_sampler}
    for name, value in given.items():
        if value is not None:
            raise ValueError(
                f"DataLoader with IterableDataset: expected unspecified {name} option, but got "
                f"{name}={value}"
            )


def _as_context(value: object, num_workers: int) -> object:
    import multiprocessing.context  # which is slow to import

    if not num_workers:
        raise ValueError(
            "multiprocessing_context can only be used with multi-process loading "
            "(num_workers > 0), but got num_workers=0"
        )
    if isinstance(value, str):
        if value not in (methods := multiprocessing.get_all_start_methods()):
            raise ValueError(
                f"multiprocessing_context option should specify a valid start method in {methods}, "
                f"but got multiprocessing_context={value!r}"
            )
        return multiprocessing.get_context(value)
    if not isinstance(value, multiprocessing.context.BaseContext):
        raise TypeError(
            "multiprocessing_context option should be a valid context object or a string "
            f"specifying the start method, but got multiprocessing_context={value}"
        )
    return value
