"""Shards, seeds and shuffles all the pipes behind a datapipe."""

from __future__ import annotations

import inspect
import warnings
from typing import TYPE_CHECKING, Any, TypeVar

from plait import Generator
from plait.utils.data.graph import traverse_dps
from plait.utils.data.sampler import _draw_seed

if TYPE_CHECKING:
    from plait.utils.data.graph import DataPipe, DataPipeGraph

__all__ = ["apply_random_seed", "apply_sharding", "apply_shuffle_settings", "get_all_graph_pipes"]

Pipe = TypeVar("Pipe", bound="DataPipe")


def get_all_graph_pipes(graph: DataPipeGraph) -> list[DataPipe]:
    """Each pipe of the graph once, depth first."""
    pipes: dict[int, DataPipe] = {}
    pending = list(reversed(graph.values()))
    while pending:
        pipe, sources = pending.pop()
        if id(pipe) not in pipes:
            pipes[id(pipe)] = pipe
            pending += reversed(sources.values())
    return list(pipes.values())


def apply_sharding(
    datapipe: Pipe, num_of_instances: int, instance_id: int, sharding_group: int | None = None
) -> Pipe:
    """Makes every `sharding_filter` keep the share of one instance.

    `sharding_group` is one of `SHARDING_PRIORITIES`, and `DEFAULT` unless given. One filter behind
    another would lose data, and is refused before any pipe has changed.
    """
    from plait.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES  # loaded on first use

    group = SHARDING_PRIORITIES.DEFAULT if sharding_group is None else sharding_group
    filters = _pipes_with(datapipe, "apply_sharding")
    for pipe in filters:
        if len(chain := _pipes_with(pipe, "apply_sharding")) > 1:
            raise RuntimeError(
                "Sharding twice on a single pipeline is likely unintended and will cause data "
                f"loss. Sharding already applied to {pipe} while trying to apply to {chain[1]}"
            )
    for pipe in filters:
        has_groups = len(inspect.signature(pipe.apply_sharding).parameters) > 2
        options = {"sharding_group": group} if has_groups else {}
        pipe.apply_sharding(num_of_instances, instance_id, **options)
    return datapipe


def apply_shuffle_settings(datapipe: DataPipe, shuffle: bool | None = None) -> DataPipe:
    """Turns every shuffler on or off. True adds one where there is none, and None does nothing."""
    if shuffle is None:
        return datapipe
    shufflers = _pipes_with(datapipe, "set_shuffle", "set_seed")
    if shuffle and not shufflers:
        warnings.warn(
            "`shuffle=True` was set, but the datapipe does not contain a `Shuffler`. Adding one at "
            "the end. Be aware that the default buffer size might not be sufficient for your task.",
            stacklevel=2,
        )
        datapipe = datapipe.shuffle()
    for shuffler in shufflers:
        shuffler.set_shuffle(shuffle)
    return datapipe


def apply_random_seed(datapipe: Pipe, rng: Generator | None) -> Pipe:
    """Gives each pipe that has a `set_seed` method a seed of its own, drawn from `rng`."""
    for pipe in _pipes_with(datapipe, "set_seed"):
        pipe.set_seed(_draw_seed(rng))
    return datapipe


def _pipes_with(datapipe: DataPipe, *methods: str) -> list[Any]:
    return [
        pipe
        for pipe in get_all_graph_pipes(traverse_dps(datapipe))
        if all(inspect.ismethod(getattr(pipe, name, None)) for name in methods)
    ]
