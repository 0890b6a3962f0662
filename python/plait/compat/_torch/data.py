"""PyTorch's seeded orders, and the private names of its loader."""

import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import plait
from plait import _C, Generator, Tensor
from plait.compat._additions import at, provide
from plait.compat._lacking import refuse
from plait.utils.data import DataLoader, Dataset, IterableDataset, Subset
from plait.utils.data._loading import passes, worker_info
from plait.utils.data.dataset import _split

# A generator's state is a seed and a count of the tensors drawn. While it has given only
# permutations, the count's high half is instead the number of draws that PyTorch would have made.
_STATE = struct.Struct("<QII")
#: PyTorch shuffles in another way from here on.
_MOST_DRAWS = (2**32 - 1) // 20


def _pytorchs_order(n: int, generator: Generator | None) -> Tensor | None:
    """None once other numbers were drawn, which plait and PyTorch count differently."""
    source = generator or plait.default_generator
    if type(n) is not int or n < 0 or not isinstance(source, Generator) or _C._is_tracing():
        return None
    seed, others, skipped = _STATE.unpack(bytes(source.get_state().tolist()))
    if others or skipped + n >= _MOST_DRAWS:
        return None
    order = _C._twister_permutation(n, seed, skipped)
    state = _STATE.pack(seed, 0, skipped + max(n - 1, 0))
    source.set_state(plait.tensor(list(state), dtype=plait.uint8, device="cpu"))
    return order


@at("randperm")
def _randperm(n: int, *, generator: Generator | None = None, **options: Any) -> Tensor:
    """The numbers below `n`; in PyTorch's order if the generator has given nothing else."""
    order = _pytorchs_order(n, generator)
    if order is None:
        return plait.randperm(n, generator=generator, **options)
    # This checks the options, and makes the tensor that they ask for.
    result = plait.randperm(n, generator=Generator(), **options) if options else None
    if result is None:
        return order.to(plait.get_default_device())
    result.data.copy_(order)
    return result


@at("utils.data.dataset.random_split utils.data.random_split")
def _random_split(
    dataset: Dataset[Any], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Deals the samples at random into subsets, as PyTorch does with the same seed."""

    def permute(total: int) -> Tensor:
        if (order := _pytorchs_order(total, generator)) is not None:
            return order
        # The seed that a process starts with is almost never this small.
        if (generator or plait.default_generator).initial_seed() < 2**32:
            warnings.warn(
                "random_split: this split differs from PyTorch's, because the generator has given "
                "other random numbers since it was seeded. For the same split in both, pass "
                "generator=torch.Generator().manual_seed(seed)",
                stacklevel=4,
            )
        return plait.randperm(total, generator=generator)

    return _split(dataset, lengths, permute)


provide("utils.data.dataloader._BaseDataLoaderIter", passes.Pass)
provide("utils.data._utils.worker.WorkerInfo", worker_info.WorkerInfo)


class _Stream(IterableDataset[Any]):
    """Makes anything iterable a dataset, whose attributes a worker finds as they were."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._source = source

    def __iter__(self) -> Iterator[Any]:
        return iter(self._source)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_source"), name)


def _begin_pass(cls: type, loader: Any) -> passes.Pass:
    """Over a loader, or over a look-alike whose dataset yields whole batches, as fastai's does."""
    if cls.__bases__ != (object,):
        refuse("torch's classes of loader iterators, as bases")
    if not isinstance(loader, DataLoader):
        if loader._dataset_kind != _DatasetKind.Iterable or loader._auto_collation:
            refuse("torch's loader iterators over what is no DataLoader")
        names = ("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn")
        options = {name: getattr(loader, name) for name in names}
        loader = DataLoader(_Stream(loader.dataset), None, **options)
    return DataLoader._get_iterator(loader)


for _name in ("_SingleProcessDataLoaderIter", "_MultiProcessingDataLoaderIter"):
    at(f"utils.data.dataloader.{_name}")(type("", (), {"__new__": _begin_pass}))


@at("utils.data.dataloader._DatasetKind utils.data._DatasetKind")
class _DatasetKind:
    Map, Iterable = 0, 1
