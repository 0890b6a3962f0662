"""Operations that every rank of a group calls. `src` and `dst` are ranks of the world."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from plait import _C
from plait._C import Tensor
from plait._C import _ReduceOp as ReduceOp
from plait.distributed._groups import GroupLike, rank_within
from plait.distributed._work import Work, finish, launch

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "gather",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
]


def root_of(op: str, members: _C._Group, name: str, rank: int | None, own: int | None) -> int:
    """As `rank_within`, but the world's rank 0 if none is given."""
    return rank_within(op, members, name, 0 if rank is None and own is None else rank, own)


def _shares(
    op: str, tensor: Tensor, count: int, sizes: Sequence[int] | None = None
) -> list[Tensor]:
    """Views along the first dimension, one for each rank."""
    if sizes is None or len(sizes) == 0:
        if tensor.dim() == 0 or len(tensor) % count:
            raise ValueError(
                f"{op}: expected a first dimension that {count} ranks can share, but got shape "
                f"{list(tensor.shape)}"
            )
        sizes = [len(tensor) // count] * count
    return list(tensor.detach().split(list(sizes)))


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Combines the ranks' tensors, and writes the result into each."""
    return launch(
        "all_reduce", group, async_op, lambda members: _C._all_reduce(tensor, op, members)
    )


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Combines the ranks' tensors into that of `dst`."""

    def start(members: _C._Group) -> _C._Work:
        return _C._reduce(
            tensor, rank_within("reduce", members, "dst", dst, group_dst), op, members
        )

    return launch("reduce", group, async_op, start)


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Copies the tensor of `src` into those of the others."""

    def start(members: _C._Group) -> _C._Work:
        root = rank_within("broadcast", members, "src", src, group_src)
        return _C._broadcast(tensor, root, members)

    return launch("broadcast", group, async_op, start)


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """Copies each rank's tensor into its place in every rank's list. Their shapes may differ."""
    return launch(
        "all_gather", group, async_op, lambda members: _C._all_gather(tensor_list, tensor, members)
    )


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: GroupLike = None, async_op: bool = False
) -> Work | None:
    """`all_gather` into the ranks' tensors joined or stacked along the first dimension."""

    def start(members: _C._Group) -> _C._Work:
        shares = _shares("all_gather_into_tensor", output_tensor, members.size())
        return _C._all_gather(shares, input_tensor, members)

    return launch("all_gather_into_tensor", group, async_op, start)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Copies each rank's tensor into the list of `dst`, which alone gives one."""

    def start(members: _C._Group) -> _C._Work:
        root = root_of("gather", members, "dst", dst, group_dst)
        return _C._gather_to_rank(gather_list or [], tensor, root, members)

    return launch("gather", group, async_op, start)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: GroupLike = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Gives each rank its entry of the list of `src`, which alone gives one."""

    def start(members: _C._Group) -> _C._Work:
        root = root_of("scatter", members, "src", src, group_src)
        return _C._scatter_from_rank(tensor, scatter_list or [], root, members)

    return launch("scatter", group, async_op, start)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Combines the ranks' lists entry by entry, and gives each rank its own entry."""

    def start(members: _C._Group) -> _C._Work:
        return _C._reduce_scatter(output, input_list, op, members)

    return launch("reduce_scatter", group, async_op, start)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """`reduce_scatter` of equal shares of the first dimension."""

    def start(members: _C._Group) -> _C._Work:
        shares = _shares("reduce_scatter_tensor", input, members.size())
        return _C._reduce_scatter(output, shares, op, members)

    return launch("reduce_scatter_tensor", group, async_op, start)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """Sends entry r of the inputs to rank r, and receives entry r of the outputs from it."""

    def start(members: _C._Group) -> _C._Work:
        return _C._all_to_all(output_tensor_list, input_tensor_list, members)

    return launch("all_to_all", group, async_op, start)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: GroupLike = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of shares of the first dimension, which are equal unless sizes are given."""

    def start(members: _C._Group) -> _C._Work:
        outputs = _shares("all_to_all_single", output, members.size(), output_split_sizes)
        inputs = _shares("all_to_all_single", input, members.size(), input_split_sizes)
        return _C._all_to_all(outputs, inputs, members)

    return launch("all_to_all_single", group, async_op, start)


def barrier(
    group: GroupLike = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Returns once every rank has called it, and the group's earlier collectives have finished.

    It runs on the host. As with PyTorch's gloo, `device_ids` changes nothing.
    """
    if device_ids is not None and not all(isinstance(index, int) for index in device_ids):
        raise TypeError(f"barrier: expected a list of ints as device_ids, but got {device_ids!r}")
    return launch("barrier", group, async_op, _C._barrier)


def monitored_barrier(
    group: GroupLike = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> None:
    """A barrier with its own timeout. With or without `wait_all_ranks`, it names all absent."""
    if work := launch("monitored_barrier", group, True, _C._barrier):
        finish(work, timeout)
