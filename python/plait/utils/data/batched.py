"""Datasets that give batches when they are iterated."""

from __future__ import annotations

import functools
import inspect
import operator
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from plait import _C
from plait.utils.data import _collate
from plait.utils.data._loading.passes import Activity
from plait.utils.data._sharding import ShardedBatches
from plait.utils.data.dataloader import DataLoader, _check_workers
from plait.utils.data.datapipes.datapipe import MapDataPipe
from plait.utils.data.dataset import Dataset, IterableDataset
from plait.utils.data.sampler import _check_flag, _check_positive

if TYPE_CHECKING:
    from plait.utils.data._loading.pool import Worker

__all__ = ["BatchedDataset"]

T_co = TypeVar("T_co", covariant=True)


class BatchedDataset(Dataset[T_co]):
    """Iterating gives batches, while `len` and indexing still mean samples.

    A subclass defines `__getitem__`, and `__len__` or `total_len`. The attributes below are given
    here or to `set_attrs`, and take effect at the next epoch. `endless` goes on from one epoch into
    the next, and `keep_numpy_array` gives NumPy arrays instead of tensors.

    Under an MPI launcher, `batch_size` is that of the whole world, and each rank gets its part.
    """

    total_len: int | None = None
    batch_size: int = 16
    shuffle: bool = False
    drop_last: bool = False
    num_workers: int = 0
    sampler: Iterable[Any] | None = None
    keep_numpy_array: bool = False
    endless: bool = False

    def __init__(self, **attrs: Any) -> None:
        self.set_attrs(**attrs)

    def __len__(self) -> int:
        return _length(self, None)

    def __iter__(self) -> Iterator[Any]:
        return _epochs(self, _begin(self))

    @property
    def num_batches(self) -> int:
        """How many batches an epoch has."""
        return len(_loader(self))

    @property
    def workers(self) -> list[Worker]:
        """The processes of the latest epoch, each with its `id` and `pid`, until that has ended."""
        return _activity(self).workers()

    def worker_status(self) -> str:
        """Who waits for whom. Another thread or a signal handler may ask while a loop is stuck."""
        return _activity(self).status()

    def terminate(self) -> None:
        """Ends the workers or threads at once, and with them any loop over this dataset."""
        _activity(self).terminate()

    @staticmethod
    def collate_batch(samples: Sequence[Any]) -> Any:
        """Stacks samples as NumPy arrays. If it is overridden, that collates the batches."""
        return _collate.collate_batch(samples)


_SETTINGS = {name: getattr(BatchedDataset, name) for name in BatchedDataset.__annotations__}
_METHODS = ("num_batches", "workers", "worker_status", "terminate", "collate_batch")


def _set_attrs(dataset: Any, /, **attrs: Any) -> None:
    if isinstance(dataset, IterableDataset):
        raise TypeError(
            f"set_attrs: expected a map-style dataset, but {type(dataset).__name__} is iterable"
        )
    for name in attrs:
        if name not in _SETTINGS and not hasattr(dataset, name):
            raise AttributeError(
                f"set_attrs: {type(dataset).__name__} has no attribute {name!r}; expected one of "
                f"its own, or {', '.join(_SETTINGS)}"
            )
    is_plain = not isinstance(dataset, BatchedDataset) and not hasattr(dataset, "_plait_plain")
    if is_plain and hasattr(dataset, "total_len") and hasattr(dataset, "__len__"):
        vars(dataset)["_plait_total_len"] = None  # the dataset's own means something else
    _check(
        types.SimpleNamespace(**{name: attrs.get(name, _get(dataset, name)) for name in _SETTINGS})
    )
    _make_batching(dataset)
    for name, value in attrs.items():
        slot = _slot(dataset, name) if name in _SETTINGS else name
        is_new = name in _SETTINGS and not hasattr(getattr(dataset, "_plait_plain", dataset), slot)
        (object.__setattr__ if is_new else setattr)(dataset, slot, value)  # it may be frozen


Dataset._plait_set_attrs = _set_attrs


def _check(settings: Any) -> None:
    _check_positive("batch_size", settings.batch_size)
    _check_flag("drop_last", settings.drop_last)
    _check_workers(settings.num_workers)
    if settings.total_len is not None and operator.index(settings.total_len) < 0:
        raise ValueError(f"set_attrs: expected total_len >= 0, but got {settings.total_len}")
    if settings.shuffle and settings.sampler is not None:
        raise ValueError("sampler option is mutually exclusive with shuffle")


def _slot(dataset: Any, name: str) -> str:
    """Where a setting is kept. It must not hide a method, such as a datapipe's `shuffle`."""
    is_method = inspect.isroutine(getattr(type(dataset), name, None))
    is_pipe = isinstance(dataset, MapDataPipe) and name == "shuffle"
    hidden = f"_plait_{name}"
    return hidden if is_method or is_pipe or hidden in getattr(dataset, "__dict__", ()) else name


def _get(dataset: Any, name: str) -> Any:
    return getattr(dataset, _slot(dataset, name), _SETTINGS[name])


def _length(dataset: Any, own: Callable[[Any], int] | None) -> int:
    total: int | None = _get(dataset, "total_len")
    if total is not None:
        return total
    if own is None:
        raise TypeError(f"{type(dataset).__name__} needs __len__, or set_attrs(total_len=...)")
    return own(dataset)


def _loader(dataset: Any) -> DataLoader[Any]:
    get = functools.partial(_get, dataset)
    if get("total_len") not in (None, len(dataset)):
        raise ValueError(
            f"{type(dataset).__name__}: expected total_len to agree with __len__, which gives "
            f"{len(dataset)}, but got {get('total_len')}"
        )
    collate = _collate.collate_batch if get("keep_numpy_array") else None
    if dataset.collate_batch is not BatchedDataset.collate_batch:
        collate = functools.partial(_collate_by, dataset.collate_batch, get("keep_numpy_array"))
    batching = {name: get(name) for name in ("sampler", "shuffle", "batch_size", "drop_last")}
    if _C._Group().size() > 1 and not hasattr(get("sampler"), "rank"):
        batching = {"batch_sampler": ShardedBatches(len(dataset), **batching)}
    return DataLoader(
        dataset,
        **batching,
        num_workers=get("num_workers"),
        collate_fn=collate,
        # The workers stay after a `break`, for `workers` and `terminate` to find them.
        persistent_workers=get("num_workers") > 0,
    )


def _collate_by(collate: Callable[[Any], Any], keep_arrays: bool, samples: Sequence[Any]) -> Any:
    return collate(samples) if keep_arrays else _collate.default_convert(collate(samples))


def _activity(dataset: Any) -> Activity:
    """A shallow copy of the dataset has the original's entry, but must not share its workers."""
    activity: Activity
    owner, activity = vars(dataset).get("_plait_activity", (None, None))
    if owner != id(dataset):
        activity = Activity()
        vars(dataset)["_plait_activity"] = id(dataset), activity
    return activity


def _begin(dataset: Any) -> Iterator[Any]:
    """Each epoch has new workers, so that they see the dataset as it is now."""
    loader, activity = _loader(dataset), _activity(dataset)
    activity.pool = None
    vars(loader)["_plait_activity"] = activity
    return iter(loader)


def _epochs(dataset: Any, batches: Iterator[Any]) -> Iterator[Any]:
    activity = _activity(dataset)
    while True:
        terminations, is_empty = activity.terminations, True
        for batch in batches:
            is_empty = False
            yield batch
        if not activity.running():
            activity.pool = None
        if activity.terminations != terminations or not _get(dataset, "endless"):
            return
        if is_empty:
            raise ValueError(f"{type(dataset).__name__}: endless=True, but an epoch has no batch")
        batches = _begin(dataset)


def _make_batching(dataset: Any) -> Any:
    """Python looks for `__iter__` in the class, so the dataset moves to a subclass that has one."""
    kind: Any = type(dataset)
    if not isinstance(dataset, BatchedDataset) and "_plait_plain" not in vars(kind):
        object.__setattr__(dataset, "__class__", _batching_class(kind))
    return dataset


@functools.cache
def _batching_class(plain: Any) -> Any:
    def __len__(self: Any) -> int:
        return _length(self, getattr(plain, "__len__", None))

    def __reduce_ex__(self: Any, protocol: int) -> tuple[Any, ...]:
        make, arguments, *rest = plain.__reduce_ex__(self, max(protocol, 2))
        call = [plain if part is type(self) else part for part in (make, *arguments)]
        return _rebuild, tuple(call), *rest

    offered = {name: vars(BatchedDataset)[name] for name in (*_SETTINGS, *_METHODS)}
    taken = {*dir(plain), *(["shuffle"] if issubclass(plain, MapDataPipe) else [])}
    members = {name: value for name, value in offered.items() if name not in taken} | {
        "__iter__": BatchedDataset.__iter__,
        "__len__": __len__,
        "__reduce_ex__": __reduce_ex__,
        "_plait_plain": plain,
        **{name: getattr(plain, name) for name in ("__module__", "__qualname__", "__doc__")},
    }
    return type(plain)(plain.__name__, (plain,), members)


def _rebuild(make: Callable[..., Any], *arguments: Any) -> Any:
    """Stored pickles name this function, so it keeps its name and arguments."""
    return _make_batching(make(*arguments))
