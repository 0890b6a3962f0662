"""Messages between two ranks. Those with one tag arrive in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from plait import _C
from plait._C import Tensor
from plait.distributed._groups import GroupLike, get_global_rank, rank_within
from plait.distributed._work import Work, finish, launch

__all__ = ["P2POp", "batch_isend_irecv", "irecv", "isend", "recv", "send"]


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Starts to send a copy of the tensor."""

    def start(members: _C._Group) -> _C._Work:
        return _C._send(tensor, rank_within("send", members, "dst", dst, group_dst), members, tag)

    return launch("send", group, True, start)


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Starts to receive into the tensor; without a source, from whichever rank sends first."""

    def start(members: _C._Group) -> _C._Work:
        is_open = src is None and group_src is None
        source = None if is_open else rank_within("recv", members, "src", src, group_src)
        return _C._receive(tensor, source, members, tag)

    return launch("recv", group, True, start)


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Sends the tensor, which may wait for the receiver."""
    if work := isend(tensor, dst, group, tag, group_dst):
        finish(work)


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Receives into the tensor, and returns the sender's rank in the world."""
    work = irecv(tensor, src, group, tag, group_src)
    if work is None:
        return -1
    finish(work)
    if src is not None:
        return src
    return get_global_rank(group, work._native.source_rank() if group_src is None else group_src)


@dataclass
class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Work | None]
    tensor: Tensor
    peer: int | None = None
    group: GroupLike = None
    tag: int = 0
    group_peer: int | None = None

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError(f"P2POp: expected isend or irecv, but got {self.op!r}")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts each in turn."""
    started = (
        call.op(call.tensor, call.peer, call.group, call.tag, call.group_peer)
        for call in p2p_op_list
    )
    return [work for work in started if work is not None]
