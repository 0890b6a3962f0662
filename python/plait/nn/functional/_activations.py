"""The activations of the pointwise table, and softmax."""

from __future__ import annotations

import warnings

from plait import _C
from plait._arguments import expect
from plait._C import Tensor, relu_

__all__ = [
    "gumbel_softmax",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "relu",
    "relu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return _C.relu_(input) if inplace else _C.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, otherwise `negative_slope * input`."""
    return leaky_relu_(input, negative_slope) if inplace else _C.leaky_relu(input, negative_slope)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu` in place."""
    expect("leaky_relu_", "input", input, Tensor)
    return Tensor.leaky_relu_(input, negative_slope)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return _C.silu_(input) if inplace else _C.silu(input)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return _C.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _C.tanh(input)


def _implicit_dim(op: str, input: Tensor, stacklevel: int) -> int:
    expect(op, "input", input, Tensor)
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{op}: leaving out dim is deprecated; pass dim={dim}", stacklevel=stacklevel)
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`. With `dtype`, the input is cast to it first."""
    if dim is None:
        dim = _implicit_dim("softmax", input, _stacklevel)
    return _C.softmax(input, dim, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, accurate also where that would round to zero."""
    if dim is None:
        dim = _implicit_dim("log_softmax", input, _stacklevel)
    return _C.log_softmax(input, dim, dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """The softmax of `-input`."""
    if dim is None:
        dim = _implicit_dim("softmin", input, _stacklevel)
    return _C._softmin(input, dim, dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """The softmax of `logits` plus Gumbel noise, at temperature `tau`.

    With `hard` the result is one-hot, and has the soft sample's gradient.
    """
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: `eps` is deprecated and has no effect", stacklevel=2)
    return _C._gumbel_softmax(logits, tau, hard, dim)
