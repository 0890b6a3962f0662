"""Fills tensors with initial values, in place and without recording gradients."""

from __future__ import annotations

import plait
from plait import _C, Generator, Tensor
from plait.overrides._wrapping import make_overridable

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_NONLINEARITIES = {
    "linear": _C._Nonlinearity.Linear,
    **{
        f"conv{kind}{rank}d": _C._Nonlinearity.Linear
        for kind in ("", "_transpose")
        for rank in "123"
    },
    "sigmoid": _C._Nonlinearity.Sigmoid,
    "tanh": _C._Nonlinearity.Tanh,
    "relu": _C._Nonlinearity.ReLU,
    "leaky_relu": _C._Nonlinearity.LeakyReLU,
    "selu": _C._Nonlinearity.SELU,
}


def _nonlinearity(name: str) -> _C._Nonlinearity:
    if name not in _NONLINEARITIES:
        raise ValueError(f"Unsupported nonlinearity {name}")
    return _NONLINEARITIES[name]


def _is_fan_out(mode: str) -> bool:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"kaiming: expected mode 'fan_in' or 'fan_out', but got '{mode}'")
    return mode.lower() == "fan_out"


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights that makes up for a nonlinearity. `param` is a leaky slope."""
    return _C._calculate_gain(_nonlinearity(nonlinearity), 0.01 if param is None else param)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fills with `val`."""
    with plait.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fills with zeros."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fills with ones."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Makes a matrix the identity."""
    return _C._eye_(tensor)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly from [a, b)."""
    with plait.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws from a normal distribution."""
    with plait.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that lies in [a, b]."""
    return _C._trunc_normal_(tensor, mean, std, a, b, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draws uniformly, with a variance of `gain**2 * 2 / (fan_in + fan_out)`."""
    return _C._xavier_uniform_(tensor, gain, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws normally, with a variance of `gain**2 * 2 / (fan_in + fan_out)`."""
    return _C._xavier_normal_(tensor, gain, generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws uniformly, with a variance of `calculate_gain(nonlinearity, a)**2 / fan`."""
    return _C._kaiming_uniform_(
        tensor, a, _is_fan_out(mode), _nonlinearity(nonlinearity), generator
    )


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draws normally, with a variance of `calculate_gain(nonlinearity, a)**2 / fan`."""
    return _C._kaiming_normal_(tensor, a, _is_fan_out(mode), _nonlinearity(nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Makes the rows or the columns orthonormal, whichever are fewer, and scales them by `gain`."""
    return _C._orthogonal_(tensor, gain, generator)


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Makes the weight of a convolution pass on as many of each group's channels as it can."""
    return _C._dirac_(tensor, groups)


def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Draws a matrix normally, and zeroes the share `sparsity` of each column."""
    return _C._sparse_(tensor, sparsity, std, generator)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    # Private in PyTorch too, but the layers that users write call it.
    return _C._fans(tensor)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    return _C._fans(tensor)[_is_fan_out(mode)]


make_overridable(globals(), [name for name in __all__ if name.endswith("_")])
