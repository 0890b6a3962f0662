"""What the distributions share: broadcasting, logits and values that are computed on first use."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, Generic, Self, TypeVar, overload

import plait
from plait._C import Tensor
from plait.nn import functional as F

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = 0.5772156649015329

_Value = TypeVar("_Value")


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Tensors of one shape. Numbers take the dtype and the device of the first tensor.

    Beside a tensor of integers they take the default dtype, which keeps their fraction.
    """
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        if not all(isinstance(value, (Tensor, Real)) for value in values):
            kinds = ", ".join(type(value).__name__ for value in values)
            raise ValueError(f"broadcast_all: expected tensors and numbers, but got {kinds}")
        is_floating = tensors and tensors[0].is_floating_point()
        dtype = tensors[0].dtype if is_floating else plait.get_default_dtype()
        device = tensors[0].device if tensors else None
        tensors = [
            value
            if isinstance(value, Tensor)
            else plait.full((), value, dtype=dtype, device=device)
            for value in values
        ]
    if all(tensor.shape == tensors[0].shape for tensor in tensors[1:]):
        return tuple(tensors)
    return tuple(plait.broadcast_tensors(*tensors))


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities one rounding step away from 0 and 1."""
    eps = plait.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """From log-odds if `is_binary`, and otherwise from logits along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, which stays finite at 0 and 1."""
    return clamp_probs(probs).logit() if is_binary else clamp_probs(probs).log()


class lazy_property(Generic[_Value]):
    """A property that is computed once, and that can also be assigned."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    @overload
    def __get__(self, instance: None, owner: Any = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: Any = None) -> _Value: ...
    def __get__(self, instance: object, owner: Any = None) -> Self | _Value:
        if instance is None:
            return self
        # A first use under `no_grad`, as in `sample`, must not cut off later gradients.
        with plait.inference_mode(False), plait.enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def _triangle(op: str, size: int, diag: int, like: Tensor) -> Tensor:
    """The flat positions of a matrix's lower triangle."""
    if not -size <= diag < size:
        raise ValueError(f"{op}: expected a diag from {-size} to {size - 1}, but got {diag}")
    rows, columns = plait.tril_indices(size, size, diag, device=like.device)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The entries of each matrix up to the diagonal `diag`, row by row."""
    return mat.flatten(-2).index_select(
        -1, _triangle("tril_matrix_to_vec", mat.size(-1), diag, mat)
    )


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    size = _matrix_size(vec.size(-1), diag)
    positions = _triangle("vec_to_tril_matrix", size, diag, vec)
    flat = vec.new_zeros(*vec.shape[:-1], size * size).index_add(-1, positions, vec)
    return flat.unflatten(-1, (size, size))


def _matrix_size(entries: int, diag: int) -> int:
    """The size of the matrices that have so many entries up to the diagonal `diag`."""
    # They are a triangle of side `size + diag`, less the two corners that stick out of the matrix.
    padded = entries + max(diag, 0) * (diag + 1)
    side = (math.isqrt(8 * padded + 1) - 1) // 2
    if side * (side + 1) // 2 != padded:
        raise ValueError(
            f"expected as many entries as a triangle up to diagonal {diag} has, but got {entries}"
        )
    return side - diag


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """Sums over the last `dim` dimensions."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: plait.dtype, device: plait.device) -> Tensor:
    return plait.randn(tuple(shape), dtype=dtype, device=device)


def _open_uniform(shape: Sequence[int], like: Tensor) -> Tensor:
    """Samples strictly between 0 and 1. They are at least float32, so that tails are reached."""
    dtype = plait.promote_types(like.dtype, plait.float32)
    uniform = plait.rand(tuple(shape), dtype=dtype, device=like.device)
    return uniform.clamp_min(plait.finfo(dtype).eps / 2)


def _standard_exponential(shape: Sequence[int], like: Tensor) -> Tensor:
    """Positive samples in float64, whose uniform numbers reach further into both tails."""
    uniform = plait.rand(tuple(shape), dtype=plait.float64, device=like.device)
    return -uniform.clamp_min(2.0**-53).log()


def _inside_unit_interval(values: Tensor) -> Tensor:
    limits = plait.finfo(values.dtype)
    return values.clamp(limits.tiny, 1 - limits.eps)


def _softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), without the threshold from which `F.softplus` is linear."""
    return -F.logsigmoid(-x)


def _times(weight: Tensor, logarithm: Tensor) -> Tensor:
    """The product, in which a weight of 0 cancels an infinite logarithm."""
    return weight * plait.where((weight == 0) & logarithm.isinf(), 0, logarithm)


def _log_beta(a: Tensor, b: Tensor) -> Tensor:
    return a.lgamma() + b.lgamma() - (a + b).lgamma()


def _where_defined(
    condition: Tensor,
    formula: Callable[[Tensor], Tensor],
    x: Tensor,
    safe: float,
    otherwise: Tensor | float,
) -> Tensor:
    """`formula(x)` where the condition holds. Elsewhere x is `safe`, so gradients stay finite."""
    return plait.where(condition, formula(plait.where(condition, x, safe)), otherwise)
