"""Communication of Python objects. These travel as pickles, so the ranks must trust each other.

A dry run exchanges only their sizes, and the other ranks' objects are None.
"""

from __future__ import annotations

import pickle
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.distributed import _collectives, _messages
from plait.distributed._backends import check_device
from plait.distributed._groups import GroupLike, get_rank, get_world_size, native

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


def _encode(value: object) -> Tensor:
    import numpy as np

    return _C.from_numpy(np.frombuffer(bytearray(pickle.dumps(value)), np.uint8))


def _room(count: int) -> Tensor:
    return _C.empty(count, dtype=_C.uint8, device="cpu")


def _decode(data: Tensor) -> Any:
    return pickle.loads(data.numpy().tobytes()) if len(data) else None


def _sizes(count: int, group: GroupLike) -> list[int]:
    sizes = _C.empty(get_world_size(group), dtype=_C.int64, device="cpu")
    _collectives.all_gather_into_tensor(sizes, _C.tensor([count], device="cpu"), group)
    return list(sizes.tolist())


def _check_length(op: str, objects: list[Any] | None, count: int) -> list[Any]:
    if objects is None or len(objects) != count:
        got = None if objects is None else len(objects)
        raise ValueError(f"{op}: expected a list of {count} objects, but got {got}")
    return objects


def all_gather_object(object_list: list[Any], obj: Any, group: GroupLike = None) -> None:
    """Fills every rank's list with each rank's object."""
    if get_rank(group) < 0:
        return
    _check_length("all_gather_object", object_list, get_world_size(group))
    data = _encode(obj)
    received = [_room(size) for size in _sizes(len(data), group)]
    received[get_rank(group)] = data
    if not _C._is_dry_run():
        _collectives.all_gather(received, data, group)
    object_list[:] = map(_decode, received)


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    group_dst: int | None = None,
) -> None:
    """Fills the list of `dst` with each rank's object."""
    if get_rank(group) < 0:
        return
    op = "gather_object"
    root = _collectives.root_of(op, native(op, group), "dst", dst, group_dst)
    is_root = root == get_rank(group)
    objects = _check_length(op, object_gather_list, get_world_size(group)) if is_root else []
    data = _encode(obj)
    received = [_room(size) for size in _sizes(len(data), group) if is_root]
    if is_root:
        received[root] = data
    if not _C._is_dry_run():
        _collectives.gather(data, received, group=group, group_dst=root)
    objects[:] = map(_decode, received)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Replaces the items of every other rank's list with those of `src`."""
    if get_rank(group) < 0:
        return
    op = "broadcast_object_list"
    check_device(op, device)
    root = _collectives.root_of(op, native(op, group), "src", src, group_src)
    is_root = root == get_rank(group)
    data = _encode(object_list) if is_root else _room(0)
    size = _C.tensor(len(data), device="cpu")
    _collectives.broadcast(size, group=group, group_src=root)
    data = data if is_root else _room(int(size))
    if not _C._is_dry_run():
        _collectives.broadcast(data, group=group, group_src=root)
    if not is_root and len(data):
        object_list[:] = _check_length(op, _decode(data), len(object_list))


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    group_src: int | None = None,
) -> None:
    """Sets the first item of each rank's output list to its item of the input list of `src`."""
    if get_rank(group) < 0:
        return
    op = "scatter_object_list"
    root = _collectives.root_of(op, native(op, group), "src", src, group_src)
    sent = []
    if root == get_rank(group):
        sent = list(
            map(_encode, _check_length(op, scatter_object_input_list, get_world_size(group)))
        )
    size = _C.tensor(0, device="cpu")
    sizes = [_C.tensor(len(data), device="cpu") for data in sent]
    _collectives.scatter(size, sizes, group=group, group_src=root)
    data = _room(int(size))
    if not _C._is_dry_run():
        _collectives.scatter(data, sent, group=group, group_src=root)
    scatter_object_output_list[0] = _decode(sent[root] if sent else data)


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: GroupLike = None,
    device: object = None,
    group_dst: int | None = None,
) -> None:
    """Sends the list's items to a rank that calls `recv_object_list`."""
    check_device("send_object_list", device)
    data = _encode(object_list)
    _messages.send(_C.tensor(len(data), device="cpu"), dst, group, group_dst=group_dst)
    if not _C._is_dry_run():
        _messages.send(data, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: GroupLike = None,
    device: object = None,
    group_src: int | None = None,
) -> int:
    """Replaces the list's items with those sent, and returns the sender's rank in the world."""
    op = "recv_object_list"
    check_device(op, device)
    size = _C.tensor(0, device="cpu")
    sender = _messages.recv(size, src, group, group_src=group_src)
    if sender >= 0 and not _C._is_dry_run():
        data = _room(int(size))
        _messages.recv(data, sender, group)
        object_list[:] = _check_length(op, _decode(data), len(object_list))
    return sender
