"""All parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

import plait
from plait import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters' elements, one after another."""
    return plait.cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Makes each parameter a view of the next part of `vec`."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vector_to_parameters: expected a Tensor, but got {type(vec).__name__}")
    listed = list(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if vec.dim() != 1 or len(vec) < sum(sizes):
        raise RuntimeError(
            f"vector_to_parameters: expected a vector of {sum(sizes)} elements, "
            f"but got shape {list(vec.shape)}"
        )
    for parameter, part in zip(listed, vec.data[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view(parameter.shape)
