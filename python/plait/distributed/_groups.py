"""The world, and groups of its ranks."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeAlias

from plait import _C

__all__ = [
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_nccl_available",
    "new_group",
]

_BACKENDS = (None, "mpi", "gloo")
_is_initialized = False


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


GroupMember = group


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


def _check_backend(op: str, backend: str | None) -> None:
    if backend not in _BACKENDS:
        raise ValueError(
            f"{op}: expected the backend 'mpi', or 'gloo' for which that stands in, but got "
            f"{backend!r}"
        )


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
) -> None:
    """Connects the ranks now, and not at their first communication.

    Args:
        timeout: How long a rank waits for others before it raises; by default 30 minutes.
        world_size, rank: The launcher decides them. If given, they must be the same.
    """
    global _is_initialized  # noqa: PLW0603
    _check_backend("init_process_group", backend)
    if init_method not in (None, "env://"):
        raise ValueError(
            f"init_process_group: expected no init_method, as the launcher connects the ranks, but "
            f"got {init_method!r}"
        )
    if world_size == -1 and not _C._is_dry_run():
        world_size = int(os.environ.get("WORLD_SIZE", "-1"))
    if world_size not in (-1, get_world_size()) or rank not in (-1, get_rank()):
        raise RuntimeError(
            f"init_process_group: got world_size={world_size} and rank={rank}, but this is rank "
            f"{get_rank()} of {get_world_size()}; start the program with mpirun, srun or "
            "python -m plait.run --nproc-per-node N"
        )
    _C._init_distributed(duration(timeout))
    _is_initialized = _is_initialized or not _C._is_dry_run()


def destroy_process_group(group: GroupLike = None) -> None:
    """Undoes `init_process_group`. The connections last until the process exits."""
    global _is_initialized  # noqa: PLW0603
    if native("destroy_process_group", group).name() == "world" and not _C._is_dry_run():
        _is_initialized = False


def is_available() -> bool:
    """Always true, as one rank needs no MPI."""
    return True


def is_gloo_available() -> bool:
    """Always true, as MPI stands in for it."""
    return True


def is_nccl_available() -> bool:
    """Always false."""
    return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, or this is a dry run."""
    return _is_initialized or _C._is_dry_run()


def get_backend(group: GroupLike = None) -> str:
    """Always "mpi"."""
    native("get_backend", group)
    return "mpi"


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
    _check_backend("new_group", backend)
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
