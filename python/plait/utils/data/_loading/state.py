"""The stored form of a loader's position. docs/data.md describes it."""

from __future__ import annotations

import copy
import operator
from collections.abc import Mapping
from typing import Any

from plait import _C
from plait.utils.data._loading.held import Repeats
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.passes import Activity
from plait.utils.data._loading.progress import UNKNOWN_CHECKSUM, Progress
from plait.utils.data._loading.sources import Sources, is_held
from plait.utils.data.dataset import IterableDataset
from plait.utils.data.distributed import DistributedSampler

_VERSION = 1


def save_state(loader: Loader, activity: Activity) -> dict[str, Any]:
    """Its `pass` is None between passes."""
    progress = activity.progress
    position = progress and {**vars(progress), "ahead": list(map(list, progress.ahead.items()))}
    if position and not _settings(loader)["stream workers"]:
        del position["lane_checksums"], position["repeats"]
    optional = {
        "share": _share(loader),
        "salts": dict(activity.salts),
        "repeats": copy.deepcopy(activity.repeats),
        "rank": _rank(),
    }
    return {
        "version": _VERSION,
        "settings": _settings(loader),
        "sources": Sources(loader).get(),
        "workers": copy.deepcopy(activity.worker_states),
        "pass": copy.deepcopy(position),
        **{key: value for key, value in optional.items() if value},
    }


def load_state(loader: Loader, activity: Activity, state: Mapping[str, Any]) -> None:
    """Restores the sources and the activity. A refused state changes nothing."""
    version = state.get("version") if isinstance(state, Mapping) else None
    if version != _VERSION:
        got = f"a {type(state).__name__} without a version" if version is None else version
        raise ValueError(
            f"DataLoader: expected version {_VERSION} of a loader's state, but got {got}"
        )
    sources = Sources(loader)
    present = sources.get()
    try:
        found = {**state["settings"], "random state": sorted(_without_held(state["sources"]))}
        wanted = {**_settings(loader), "random state": sorted(_without_held(present))}
        own = _share(loader)
        saved = state.get("share", own) if own else None
        if own and saved and saved[1] != own[1]:
            # The ranks take turns in one order, so equal batches of the world are the same ones.
            for settings, share in ((found, saved), (wanted, own)):
                settings["batch size over all ranks"] = (settings.pop("batch size") or 1) * share[1]
        differing = [name for name in wanted if found[name] != wanted[name]]
        if not differing:
            progress = state["pass"] and _progress(state["pass"], wanted["stream workers"] or 1)
            is_own = saved == own and state.get("rank", 0) == _rank()
            if progress and not is_own:
                progress.checksum, progress.ahead, progress.lane_checksums = (
                    UNKNOWN_CHECKSUM,
                    {},
                    {},
                )
            workers = copy.deepcopy(dict(state["workers"]))
            salts = {
                name: operator.index(salt) for name, salt in dict(state.get("salts", {})).items()
            }
            repeats = _repeats(state.get("repeats", {}))
            states = state["sources"]
            if wanted["stream workers"] and not is_own:
                # This rank's generators may have other seeds, and its workers draw from copies.
                states = _without_held(states)
                if progress:
                    progress.sources = _without_held(progress.sources)
            sources.set(progress.sources if progress else {})  # to find faults in them now
            sources.set(states)
            activity.progress, activity.worker_states = progress or None, workers
            activity.salts, activity.repeats = salts if is_own else {}, repeats
            return
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        sources.set(present)
        raise ValueError(f"DataLoader: the state is damaged ({error!r})") from error
    name = differing[0]
    raise ValueError(
        f"DataLoader: expected the state of a loader whose {name} is {wanted[name]}, but got one "
        f"with {found[name]}"
    )


def _without_held(sources: Mapping[str, Any]) -> dict[str, Any]:
    return {name: sources[name] for name in sources if not is_held(name)}


def _repeats(stored: Mapping[str, Any]) -> Repeats:
    return {name: [operator.index(a), operator.index(b)] for name, (a, b) in dict(stored).items()}


def _rank() -> int:
    return _C._Group().rank()


def _settings(loader: Loader) -> dict[str, Any]:
    """What a position means nothing without."""
    dataset: Any = loader.dataset
    is_stream = isinstance(dataset, IterableDataset)
    return {
        "dataset length": None if is_stream or not hasattr(dataset, "__len__") else len(dataset),
        "batch size": getattr(loader.batch_sampler, "batch_size", loader.batch_size),
        "stream workers": loader.num_workers if is_stream else None,
        "worker_init_fn workers": loader.num_workers if loader.worker_init_fn else 0,
    }


def _share(loader: Loader) -> list[int] | None:
    """The rank and the number of ranks, if a DistributedSampler decides the order."""
    sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
    return [sampler.rank, sampler.num_replicas] if isinstance(sampler, DistributedSampler) else None


def _progress(position: Mapping[str, Any], lanes: int) -> Progress:
    progress = Progress(**copy.deepcopy({**position, "ahead": dict(position["ahead"])}))
    progress.repeats = _repeats(progress.repeats)
    numbers = [progress.seed, progress.checksum, *progress.lanes, *progress.ahead]
    numbers += dict(progress.lane_checksums).values()
    if len(progress.lanes) != lanes or not all(type(n) is int and 0 <= n < 2**63 for n in numbers):
        raise ValueError("its counts are out of range")
    return progress
