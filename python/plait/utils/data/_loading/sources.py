"""The generators and samplers whose states decide the order of a loader's passes."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import plait
from plait.utils.data import sampler as samplers
from plait.utils.data._loading import generators
from plait.utils.data._loading.held import HeldGenerators
from plait.utils.data._loading.loader import Loader
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.distributed import DistributedSampler

# These draw from their `generator` or plait's, if at all.
_KNOWN = {list, tuple, range, DistributedSampler, *map(vars(samplers).get, samplers.__all__)}
GLOBALS = ("plait", "random", "numpy")
_HELD = "held:"


class _Source(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], object]


class Sources:
    """Their names are keys in stored states, and their states are plain data."""

    def __init__(self, owner: Loader | dict[str, generators.Handle]) -> None:
        """Those of a loader, or of a worker: the global generators and the ones that it holds."""
        self._all: dict[str, _Source] = {}
        if isinstance(owner, dict):
            self._add_globals()
            self._add_held(owner)
        else:
            self._add_loader(owner)

    def _add_loader(self, loader: Loader) -> None:
        self._add_generator("generator", loader.generator)
        if isinstance(loader.dataset, IterableDataset):
            if loader.num_workers == 0:
                self._add_globals()
            self._add_held(HeldGenerators(loader.dataset, loader.collate_fn).all())
            return
        for name, sampler in _samplers(loader):
            if type(sampler) not in _KNOWN:
                self._add_globals()
            if hasattr(sampler, "state_dict") and hasattr(sampler, "load_state_dict"):
                self._all[name] = _of_stateful(sampler)
            for key, value in getattr(sampler, "__dict__", {}).items():
                if isinstance(value, plait.Generator) or (key == "generator" and value is None):
                    self._add_generator(f"{name}.{key}", value)
                elif handle := generators.handle_of(value):
                    self._add_held({f"{name}.{key}": handle})

    def get(self) -> dict[str, Any]:
        """The state of each."""
        return {name: source.get() for name, source in self._all.items()}

    def set(self, states: Mapping[str, Any]) -> None:
        """Restores those that `states` names."""
        for name, state in states.items():
            if name in self._all or not is_held(name):
                self._all[name].set(state)

    def _add_held(self, handles: Mapping[str, generators.Handle]) -> None:
        for name, handle in handles.items():
            self._all[_HELD + name] = _Source(handle.save, handle.load)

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
            lambda: generators.listed(np.random.get_state(False)), np.random.set_state
        )


def is_held(name: str) -> bool:
    """A state may lack such a source, or have it when the loader does not."""
    return name.startswith(_HELD)


def rank_of(loader: Loader) -> int:
    """The rank that one of the loader's samplers serves, or 0."""
    ranks = (getattr(sampler, "rank", None) for _, sampler in _samplers(loader))
    return next((rank for rank in ranks if isinstance(rank, int)), 0)


def _samplers(loader: Loader) -> Iterator[tuple[str, Any]]:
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
