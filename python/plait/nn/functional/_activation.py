"""Activations, and softmax."""

from __future__ import annotations

import warnings

from plait import _C
from plait._C import Tensor

__all__ = [
    "celu",
    "celu_",
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "relu",
    "relu6",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "threshold_",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`."""
    return Tensor.relu_(input) if inplace else Tensor.relu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`input` where it is positive, otherwise `negative_slope * input`."""
    return (
        Tensor.leaky_relu_(input, negative_slope)
        if inplace
        else Tensor.leaky_relu(input, negative_slope)
    )


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * sigmoid(input)`."""
    return Tensor.silu_(input) if inplace else Tensor.silu(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """`input` times its standard normal probability; `approximate` is "none" or "tanh"."""
    return _C._gelu(input, approximate)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-input))`."""
    return Tensor.sigmoid(input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return Tensor.tanh(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`input`, limited to [0, 6]."""
    return _C._relu6_(input) if inplace else _C._relu6(input)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`input`, limited to [min_val, max_val]."""
    return (
        _C._hardtanh_(input, min_val, max_val) if inplace else _C._hardtanh(input, min_val, max_val)
    )


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`input` where it exceeds `threshold`, otherwise `value`."""
    return (
        _C.threshold_(input, threshold, value) if inplace else _C.threshold(input, threshold, value)
    )


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, otherwise `alpha * expm1(input)`."""
    return _C._elu_(input, alpha) if inplace else _C._elu(input, alpha)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`input` where it is positive, otherwise `alpha * expm1(input / alpha)`."""
    return _C.celu_(input, alpha) if inplace else _C.celu(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """ELU, scaled so that it keeps a mean of 0 and a variance of 1."""
    return _C.selu_(input) if inplace else _C.selu(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * tanh(softplus(input))`."""
    return _C._mish_(input) if inplace else _C._mish(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(input + 3) / 6`."""
    return _C._hardsigmoid_(input) if inplace else _C._hardsigmoid(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`input * hardsigmoid(input)`."""
    return _C._hardswish_(input) if inplace else _C._hardswish(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log1p(exp(beta * input)) / beta`, and `input` where `beta * input` exceeds `threshold`."""
    return _C._softplus(input, beta, threshold)


def softsign(input: Tensor) -> Tensor:
    """`input / (1 + abs(input))`."""
    return _C._softsign(input)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(input))`, accurate for large inputs of either sign."""
    return _C._logsigmoid(input)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where `abs(input)` is at most `lambd`, otherwise `input`."""
    return _C.hardshrink(input, lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    """`input`, moved towards zero by at most `lambd`."""
    return _C._softshrink(input, lambd)


def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    return _C._tanhshrink(input)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with slopes drawn from [lower, upper) in training, otherwise with their mean."""
    return (_C.rrelu_ if inplace else _C.rrelu)(input, lower, upper, training)


def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """`leaky_relu` in place."""
    return Tensor.leaky_relu_(input, negative_slope)


celu_ = _C.celu_
elu_ = _C._elu_
hardtanh_ = _C._hardtanh_
prelu = _C.prelu
relu_ = _C.relu_
rrelu_ = _C.rrelu_
selu_ = _C.selu_
threshold_ = _C.threshold_


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `dim` times the sigmoid of the second."""
    return _C._glu(input, dim)


def _implicit_dim(op: str, input: Tensor, stacklevel: int) -> int:
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{op}: leaving out dim is deprecated; pass dim={dim}", stacklevel=stacklevel)
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`. With `dtype`, the input is cast to it first."""
    if dim is None:
        dim = _implicit_dim("softmax", input, _stacklevel)
    return Tensor.softmax(input, dim, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, accurate also where that would round to zero."""
    if dim is None:
        dim = _implicit_dim("log_softmax", input, _stacklevel)
    return Tensor.log_softmax(input, dim, dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _C.dtype | None = None
) -> Tensor:
    """The softmax of `-input`."""
    if dim is None:
        dim = _implicit_dim("softmin", input, _stacklevel)
    return Tensor.neg(input).softmax(dim, dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """The softmax of `logits` plus Gumbel noise, at temperature `tau`.

    With `hard` the result is one-hot, and has the soft sample's gradient.
    """
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: `eps` is deprecated and has no effect", stacklevel=2)
    return _C._gumbel_softmax(logits, tau, hard, dim)
