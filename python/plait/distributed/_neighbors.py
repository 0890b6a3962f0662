"""The exchange of border strips between up to eight neighbours."""

from __future__ import annotations

import numbers

from plait import _C
from plait._C import Tensor
from plait.distributed._groups import GroupLike, check_group, native

__all__ = ["neighbor_exchange"]

_OP = "neighbor_exchange"
_NAMES = ("send_rank_ids", "send_lens", "recv_rank_ids", "recv_lens")


def checked_neighbors(
    lists: tuple[list[int], ...], data_format: str, group: GroupLike
) -> _C._Neighbors:
    for name, values in zip(_NAMES, lists, strict=True):
        if not isinstance(values, list) or not all(
            isinstance(value, numbers.Integral) and not isinstance(value, bool) for value in values
        ):
            raise TypeError(f"{_OP}: expected {name} to be a list of integers, but got {values!r}")
        if len(values) > 8 or any(abs(value) >= 2**63 for value in values):
            raise ValueError(f"{_OP}: expected 8 ranks and 4 lengths, but got {name}={values!r}")
    check_group(_OP, group)
    if data_format != "NCHW":
        raise ValueError(f"{_OP}: expected the data_format 'NCHW', but got {data_format!r}")
    neighbors = _C._Neighbors(*lists)
    neighbors.check()
    return neighbors


def neighbor_exchange(
    x: Tensor,
    send_rank_ids: list[int],
    send_lens: list[int],
    recv_rank_ids: list[int],
    recv_lens: list[int],
    data_format: str = "NCHW",
    group: GroupLike = None,
) -> Tensor:
    """Sends border strips of an (N, C, H, W) tensor, and returns it surrounded by those received.

    The eight ranks, which are the group's own, run clockwise from the top, and -1 is nobody. The
    four lengths are top, bottom, left and right. An edge without a rank adds nothing.

        7 0 1
        6 . 2
        5 4 3
    """
    lists = (send_rank_ids, send_lens, recv_rank_ids, recv_lens)
    neighbors = checked_neighbors(lists, data_format, group)
    if not isinstance(x, Tensor):
        raise ValueError(f"{_OP}: expected exactly one 4-D tensor, but got a {type(x).__name__}")
    return _C._neighbor_exchange(x, neighbors, native(_OP, group))
