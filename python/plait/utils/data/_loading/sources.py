"""The generators and samplers whose states decide the order of a loader's passes."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import plait
from plait.utils.data import sampler as samplers
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.distributed import DistributedSampler

if TYPE_CHECKING:
    from plait.utils.data.dataloader import DataLoader

# These draw from their `generator` or plait's, if at all.
_KNOWN = {list, tuple, range, DistributedSampler, *map(vars(samplers).get, samplers.__all__)}


class _Source(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]


class Sources:
    """Their names are keys in stored states, and their states are plain data."""

    def __init__(self, loader: DataLoader[Any] | None) -> None:
        """Without a loader, they are the global generators."""
        self._all: dict[str, _Source] = {}
        if loader is None:
            self._add_globals()
            return
        self._add_generator("generator", loader.generator)
        if isinstance(loader.dataset, IterableDataset):
            if loader.num_workers == 0:
                self._add_globals()
            return
        for name, sampler in _samplers(loader):
            if type(sampler) not in _KNOWN:
                self._add_globals()
            if hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict"):
                self._all[name] = _of_stateful(sampler)
            for key, value in getattr(sampler, "__dict__", {}).items():
                if isinstance(value, plait.Generator) or (key == "generator" and value is None):
                    self._add_generator(f"{name}.{key}", value)

    def get(self) -> dict[str, Any]:
        """The state of each."""
        return {name: source.get() for name, source in self._all.items()}

    def set(self, states: Mapping[str, Any]) -> None:
        """Restores those that `states` names."""
        for name, state in states.items():
            self._all[name].set(state)

    def _add_generator(self, name: str, generator: plait.Generator | None) -> None:
        if generator is None:
            name, generator = "plait", plait.default_generator
        self._all[name] = _Source(
            lambda: generator.get_state().tolist(),
            lambda state: generator.set_state(plait.tensor(state, dtype=plait.uint8, device="cpu")),
        )

    def _add_globals(self) -> None:
        import numpy as np

        self._add_generator("plait", None)
        self._all["random"] = _Source(
            random.getstate, lambda state: random.setstate((state[0], tuple(state[1]), state[2]))
        )
        self._all["numpy"] = _Source(
            lambda: _listed(np.random.get_state(False)), np.random.set_state
        )


def rank_of(loader: DataLoader[Any]) -> int:
    """The rank that one of the loader's samplers serves, or 0."""
    ranks = (getattr(sampler, "rank", None) for _, sampler in _samplers(loader))
    return next((rank for rank in ranks if isinstance(rank, int)), 0)


def _samplers(loader: DataLoader[Any]) -> Iterator[tuple[str, Any]]:
    """The sampler that the loader reads, and those that it wraps."""
    found = [("sampler", loader.sampler if loader.batch_sampler is None else loader.batch_sampler)]
    for name, sampler in found:
        yield name, sampler
        for key, value in getattr(sampler, "__dict__", {}).items():
            is_sampler = key == "sampler" or isinstance(value, samplers.Sampler)
            if is_sampler and all(value is not other for _, other in found):
                found.append((f"{name}.{key}", value))


def _of_stateful(sampler: Any) -> _Source:
    return _Source(
        lambda: copy.deepcopy(sampler.state_dict()),
        lambda state: sampler.load_state_dict(copy.deepcopy(state)),
    )


def _listed(state: Any) -> Any:
    if isinstance(state, dict):
        return {key: _listed(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
