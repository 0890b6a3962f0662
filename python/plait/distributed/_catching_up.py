"""Gives the ranks that were idle in a `Join` the training state of one that worked to the end."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Number
from typing import Any, NamedTuple

import plait
from plait import Tensor, _live
from plait.amp import GradScaler
from plait.distributed._groups import GroupLike, get_rank, get_world_size
from plait.distributed._objects import all_gather_object, broadcast_object_list
from plait.optim import Optimizer
from plait.optim.lr_scheduler import LRScheduler
from plait.optim.optimizer import _copy_for
from plait.utils.data._loading.placing import map_tensors


class _Part(NamedTuple):
    """How to read one object's state, and how to take on another rank's."""

    read: Callable[[], Any]
    write: Callable[[Any], None]


# A class's name, and the numbers of the joined parameters that the object serves.
_Role = tuple[str, tuple[int, ...]]


def catch_up(parameters: Sequence[Tensor], is_last: bool, group: GroupLike) -> None:
    """A collective for scalers, and for the optimizers of `parameters` with their schedulers."""
    are_last = _of_all_ranks(is_last, group)
    if False not in are_last:
        return
    # The one whose model all have adopted.
    source = max(rank for rank, was_last in enumerate(are_last) if was_last)
    parts = _find_parts(parameters)
    counts = _count(parts, group)
    if any(count != counts[source] for count in counts):
        # The ranks need not have collected the same garbage.
        del parts
        gc.collect()
        parts = _find_parts(parameters)
        counts = _count(parts, group)
    for role, expected in counts[source].items():
        for rank, count in enumerate(counts):
            if not are_last[rank] and count.get(role, expected) != expected:
                raise RuntimeError(
                    f"Join: cannot bring the {role[0]} of rank {rank} up to date: expected as many "
                    f"as the {expected} of rank {source}, but it has {count[role]}"
                )
    for role, expected in counts[source].items():
        for number in range(expected):
            message = [None]
            if get_rank(group) == source:
                message = [map_tensors(parts[role][number].read(), Tensor.cpu)]
            broadcast_object_list(message, group=group, group_src=source)
            if not is_last and role in parts:
                parts[role][number].write(message[0])


def _of_all_ranks(own: Any, group: GroupLike) -> list[Any]:
    values = [None] * get_world_size(group)
    all_gather_object(values, own, group)
    return values


def _count(parts: dict[_Role, list[_Part]], group: GroupLike) -> list[dict[_Role, int]]:
    return _of_all_ranks({role: len(alike) for role, alike in parts.items()}, group)


def _find_parts(parameters: Sequence[Tensor]) -> dict[_Role, list[_Part]]:
    """Ranks pair those of one role in the order in which they were made."""
    parts: dict[_Role, list[_Part]] = defaultdict(list)
    numbers = {param: number for number, param in enumerate(parameters)}

    def joined(optimizer: object) -> list[Tensor]:
        groups = getattr(optimizer, "param_groups", ())
        return [p for group in groups for p in group["params"] if p in numbers]

    def add(owner: object, params: list[Tensor], part: _Part) -> None:
        parts[type(owner).__name__, tuple(numbers[param] for param in params)].append(part)

    for scaler in _live.instances(GradScaler):
        if scaler.is_enabled():
            add(scaler, [], _Part(scaler.state_dict, scaler.load_state_dict))
    shards = {id(each): getattr(each, "_plait_shard", None) for each in _live.instances(Optimizer)}
    wrapped = set(map(id, shards.values()))
    for optimizer in _live.instances(Optimizer):
        if id(optimizer) not in wrapped and (params := joined(optimizer)):
            # A shard's state is its rank's own, and has had every step.
            shared = params if shards[id(optimizer)] is None else []
            read = partial(_read_optimizer, optimizer, shared)
            add(optimizer, params, _Part(read, partial(_write_optimizer, optimizer, shared)))
    for scheduler in _live.instances(LRScheduler):
        if params := joined(getattr(scheduler, "optimizer", None)):
            read = partial(_read_scheduler, scheduler)
            add(scheduler, params, _Part(read, partial(_write_scheduler, scheduler)))
    return parts


def _read_optimizer(optimizer: Optimizer, params: list[Tensor]) -> Any:
    options = [_data_in(group) for group in optimizer.param_groups]
    for group in options:
        group.pop("params", None)
    return options, [optimizer.state.get(param) for param in params]


def _write_optimizer(optimizer: Optimizer, params: list[Tensor], message: Any) -> None:
    options, states = message
    for group, present in zip(optimizer.param_groups, options, strict=True):
        _update(group, present)
    for param, state in zip(params, states, strict=True):
        own = _copy_for(param, state, optimizer._plait_numbers)
        if isinstance(own, dict):
            _update(optimizer.state.setdefault(param, {}), own)
        elif own is not None:
            optimizer.state[param] = own


def _read_scheduler(scheduler: LRScheduler) -> Any:
    """Functions and links to other objects must stay each rank's own."""
    state = scheduler.state_dict()
    return (True, state) if _is_data(state) else (False, _data_in(vars(scheduler)))


def _write_scheduler(scheduler: LRScheduler, message: Any) -> None:
    is_state_dict, state = message
    if is_state_dict:
        scheduler.load_state_dict(state)
    else:
        _update(vars(scheduler), state)


def _is_data(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_data, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_data, value))
    return value is None or isinstance(value, Number | str) or hasattr(value, "__array__")


def _data_in(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entries.items() if _is_data(value)}


def _update(entries: dict[str, Any], news: dict[str, Any]) -> None:
    """Tensors are written in place, since a graph may hold them."""
    for name, new in news.items():
        old = entries.get(name)
        if isinstance(old, Tensor) and isinstance(new, Tensor) and old.shape == new.shape:
            with plait.no_grad():
                old.copy_(new)
        else:
            entries[name] = new
