"""Collectives that return new tensors, and whose gradients are collectives too.

The gradients are those of the sum of all ranks' losses. Every rank must run the backward pass.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait._C import _ReduceOp as ReduceOp
from plait.autograd.function import Function
from plait.distributed import _collectives
from plait.distributed._groups import GroupLike, get_rank, get_world_size, native

__all__ = ["all_gather", "all_reduce", "broadcast", "reduce", "reduce_scatter"]


def _check(name: str, group: GroupLike, op: ReduceOp, inputs: Sequence[Tensor]) -> None:
    if native(name, group).rank() < 0:
        raise ValueError(
            f"{name}: expected a group that rank {get_rank()} belongs to, but got {group!r}"
        )
    is_tracked = _C.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    if is_tracked and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise ValueError(f"{name}: expected SUM or AVG, which have gradients, but got {op.name}")


class _AllReduce(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, op: ReduceOp, group: GroupLike) -> Tensor:
        ctx.arguments = op, group
        result = tensor.clone(memory_format=_C.contiguous_format)
        _collectives.all_reduce(result, op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return all_reduce(grad, *ctx.arguments), None, None


class _Broadcast(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, src: int, group: GroupLike) -> Tensor:
        ctx.arguments = src, group
        result = tensor.clone(memory_format=_C.contiguous_format)
        _collectives.broadcast(result, src, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        src, group = ctx.arguments
        total = reduce(grad, src, ReduceOp.SUM, group)
        return _kept_on(src, total), None, None


class _Reduce(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, dst: int, op: ReduceOp, group: GroupLike) -> Tensor:
        ctx.arguments = dst, op, group
        result = tensor.clone(memory_format=_C.contiguous_format)
        _collectives.reduce(result, dst, op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        dst, op, group = ctx.arguments
        shared = broadcast(grad, dst, group)
        shared = shared / get_world_size(group) if op == ReduceOp.AVG else shared
        # The other ranks' results are their own inputs.
        return shared if get_rank() == dst else shared + grad, None, None, None


class _AllGather(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: GroupLike) -> tuple[Tensor, ...]:
        ctx.group = group
        results = [tensor.new_empty(tensor.shape) for _ in range(get_world_size(group))]
        _collectives.all_gather(results, tensor, group)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return _ReduceScatter.apply(ReduceOp.SUM, ctx.group, *grads), None


class _ReduceScatter(Function):
    @staticmethod
    def forward(ctx: Any, op: ReduceOp, group: GroupLike, *inputs: Tensor) -> Tensor:
        ctx.arguments = op, group
        result = inputs[0].new_empty(inputs[0].shape)
        _collectives.reduce_scatter(result, inputs, op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        op, group = ctx.arguments
        grad = grad / get_world_size(group) if op == ReduceOp.AVG else grad
        return None, None, *all_gather(grad, group)


def _kept_on(rank: int, tensor: Tensor) -> Tensor:
    """Zeros on the other ranks. They stay in the graph, so that all run its backward pass."""
    return tensor.masked_fill(tensor.new_full((), get_rank() != rank, dtype=_C.bool), 0)


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: GroupLike = None) -> Tensor:
    """The ranks' tensors combined."""
    _check("all_reduce", group, op, [tensor])
    result: Tensor = _AllReduce.apply(tensor, op, group)
    return result


def broadcast(tensor: Tensor, src: int, group: GroupLike = None) -> Tensor:
    """A copy of the tensor of `src`. The other ranks' tensors get a gradient of zero."""
    _check("broadcast", group, ReduceOp.SUM, [tensor])
    result: Tensor = _Broadcast.apply(tensor, src, group)
    return result


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: GroupLike = None
) -> Tensor:
    """The ranks' tensors combined on `dst`, and elsewhere a copy of the rank's own."""
    _check("reduce", group, op, [tensor])
    result: Tensor = _Reduce.apply(tensor, dst, op, group)
    return result


def all_gather(tensor: Tensor, group: GroupLike = None) -> tuple[Tensor, ...]:
    """Each rank's tensor. They must have one shape."""
    _check("all_gather", group, ReduceOp.SUM, [tensor])
    return tuple(_AllGather.apply(tensor, group))


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: GroupLike = None,
) -> Tensor:
    """The ranks' entries for this rank combined, in `output`. All entries must have one shape."""
    _check("reduce_scatter", group, op, input_list)
    shapes = [list(tensor.shape) for tensor in input_list]
    if shapes != [list(output.shape)] * get_world_size(group):
        raise ValueError(
            f"reduce_scatter: expected {get_world_size(group)} tensors of the output's shape "
            f"{list(output.shape)}, but got {shapes}"
        )
    return output.copy_(_ReduceScatter.apply(op, group, *input_list))
