"""Clips gradients in place. `foreach` is a speed hint, and changes nothing."""

from __future__ import annotations

import warnings
from collections.abc import Generator, Iterable

from plait import _C
from plait._C import Tensor

__all__ = ["clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

_Tensors = Tensor | Iterable[Tensor]


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def get_total_norm(
    tensors: _Tensors,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """The norm of all the tensors' elements as one vector."""
    return _C._get_total_norm(_listed(tensors), float(norm_type), error_if_nonfinite)


def clip_grads_with_norm_(
    parameters: _Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scales the gradients by `max_norm / total_norm`, if that is below 1."""
    _C._clip_grads_with_norm_(_listed(parameters), float(max_norm), total_norm)


def clip_grad_norm_(
    parameters: _Tensors,
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their total norm is at most `max_norm`. Returns what it was."""
    listed = _listed(parameters)
    if not listed and isinstance(parameters, Generator):
        warnings.warn("clip_grad_norm_: `parameters` is an empty generator", stacklevel=2)
    return _C._clip_grad_norm_(listed, float(max_norm), float(norm_type), error_if_nonfinite)


def clip_grad_value_(parameters: _Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Limits each element of the gradients to [-clip_value, clip_value]."""
    _C._clip_grad_value_(_listed(parameters), float(clip_value))
