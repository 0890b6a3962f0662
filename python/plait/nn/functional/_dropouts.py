"""Dropout of elements and of whole channels."""

import warnings

from plait import _C
from plait._arguments import expect
from plait._C import Tensor

__all__ = [
    "alpha_dropout",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "feature_alpha_dropout",
]


def _check(name: str, input: Tensor, p: float, training: bool) -> None:
    if type(input) is not Tensor or type(p) is not float or type(training) is not bool:
        expect(name, "input", input, Tensor)
        expect(name, "p", p, float)
        expect(name, "training", training, bool)
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: expected a probability between 0 and 1, but got {p}")


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    batch = input if batched else input.unsqueeze(0)
    if inplace:
        _C.feature_dropout_(batch, p, training)
        return input
    result = _C.feature_dropout(batch, p, training)
    return result if batched else result.squeeze(0)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zeroes each element with probability `p` and scales the rest by 1 / (1 - p)."""
    _check("dropout", input, p, training)
    return _C.dropout_(input, p, training) if inplace else _C.dropout(input, p, training)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an (N, C, L) or (C, L) input."""
    _check("dropout1d", input, p, training)
    if input.dim() not in (2, 3):
        raise RuntimeError(
            f"dropout1d: expected a 2-D or 3-D input, but got shape {list(input.shape)}"
        )
    return _drop_channels(input, p, training, inplace, batched=input.dim() == 3)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an (N, C, H, W) input.

    As in PyTorch, the channels are dimension 1 at every rank, so a 3-D input is (N, C, L).
    """
    _check("dropout2d", input, p, training)
    if input.dim() != 4:
        warnings.warn(
            f"dropout2d: expected a 4-D input, but got shape {list(input.shape)}; "
            "dimension 1 is taken for the channels",
            stacklevel=2,
        )
    return _drop_channels(input, p, training, inplace, batched=True)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """`dropout` of whole channels of an (N, C, D, H, W) or (C, D, H, W) input."""
    _check("dropout3d", input, p, training)
    if input.dim() not in (4, 5):
        warnings.warn(
            f"dropout3d: expected a 4-D or 5-D input, but got shape {list(input.shape)}; "
            "dimension 0 is taken for the channels",
            stacklevel=2,
        )
    return _drop_channels(input, p, training, inplace, batched=input.dim() == 5)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """The dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    _check("alpha_dropout", input, p, training)
    result = _C.alpha_dropout(input, p, training)
    return input.copy_(result) if inplace and result is not input else result


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of an (N, C, ...) input."""
    _check("feature_alpha_dropout", input, p, training)
    result = _C.feature_alpha_dropout(input, p, training)
    return input.copy_(result) if inplace and result is not input else result
