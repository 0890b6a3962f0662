"""The world, and groups of its ranks."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from plait import _C
from plait.distributed._backends import Backend, check_backend, is_mpi_available

__all__ = [
    "GroupMember",
    "ProcessGroup",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "new_group",
]

_NON_MEMBER = -100


class ProcessGroup:
    """Some of the job's ranks, which are numbered from 0 within it; see `new_group`."""

    def __init__(self, native: _C._Group) -> None:
        self._native = native

    @property
    def group_name(self) -> str:
        """It can be given wherever the group can."""
        return self._native.name()

    def rank(self) -> int:
        """This process's rank in the group, or -1."""
        return self._native.rank()

    def size(self) -> int:
        """The number of members."""
        return self._native.size()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int):
            return other == _NON_MEMBER and self.rank() < 0
        return isinstance(other, ProcessGroup) and self.group_name == other.group_name

    def __hash__(self) -> int:
        return hash(self.group_name)

    def __repr__(self) -> str:
        return f"ProcessGroup({self.group_name!r}, size={self.size()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.group_name,)


GroupLike: TypeAlias = ProcessGroup | str | None


def _named(name: str) -> ProcessGroup:
    """Stored pickles name this function, so it keeps its name and arguments."""
    return ProcessGroup(_C._Group.named(name))


class group:
    """`group.WORLD` has every rank."""

    WORLD = ProcessGroup(_C._Group())


class GroupMember(group):
    """A group is equal to `NON_GROUP_MEMBER` on the ranks outside it."""

    NON_GROUP_MEMBER = _NON_MEMBER


def check_group(op: str, given: object) -> None:
    if given is not None and not isinstance(given, ProcessGroup | str):
        raise TypeError(f"{op}: expected a group, a group's name or None, but got {given!r}")


def native(op: str, given: GroupLike) -> _C._Group:
    check_group(op, given)
    if isinstance(given, str):
        return _C._Group.named(given)
    return (given or group.WORLD)._native


def rank_within(
    op: str, members: _C._Group, name: str, rank: int | None, group_rank: int | None
) -> int:
    """The group's own number for a rank that is given by that, or by its number in the world."""
    if rank is not None and group_rank is None:
        ranks = members.ranks()
        if rank not in ranks:
            raise ValueError(
                f"{op}: expected as {name} one of the group's {len(ranks)} ranks, but got {rank!r}"
            )
        return ranks.index(rank)
    if rank is None and group_rank is not None:
        return group_rank
    raise ValueError(f"{op}: expected either {name} or group_{name}, but got {rank}, {group_rank}")


def duration(timeout: timedelta | float | None) -> timedelta | None:
    """A number counts seconds."""
    return timeout if timeout is None or isinstance(timeout, timedelta) else timedelta(0, timeout)


def get_backend(group: GroupLike = None) -> str:
    """Gives "mpi" under an MPI launcher, and otherwise "gloo", the name of plait's sockets."""
    native("get_backend", group)
    return Backend.MPI if is_mpi_available() else Backend.GLOO


def get_rank(group: GroupLike = None) -> int:
    """This process's rank in the group, or -1 if it is no member."""
    return native("get_rank", group).rank()


def get_world_size(group: GroupLike = None) -> int:
    """The number of ranks in the group, or -1 if this process is no member."""
    members = native("get_world_size", group)
    return members.size() if members.rank() >= 0 else -1


def new_group(
    ranks: Sequence[int] | None = None,
    timeout: timedelta | float | None = None,
    backend: str | None = None,
) -> ProcessGroup:
    """A group of these ranks, or of all. Every rank of the world must call it."""
    check_backend("new_group", backend)
    return ProcessGroup(
        _C._new_group(list(range(get_world_size()) if ranks is None else ranks), duration(timeout))
    )


def get_process_group_ranks(group: GroupLike) -> list[int]:
    """The members' ranks in the world."""
    return native("get_process_group_ranks", group).ranks()


def get_group_rank(group: GroupLike, global_rank: int) -> int:
    """A member's rank in the group, from its rank in the world."""
    return rank_within("get_group_rank", native("get_group_rank", group), "rank", global_rank, None)


def get_global_rank(group: GroupLike, group_rank: int) -> int:
    """A member's rank in the world, from its rank in the group."""
    ranks = get_process_group_ranks(group)
    if not 0 <= group_rank < len(ranks):
        raise ValueError(
            f"get_global_rank: expected a rank below {len(ranks)}, but got {group_rank}"
        )
    return ranks[group_rank]
