"""Adaptive pooling, where None keeps a size, and the max pooling that always gives indices."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from plait import _C, _functional_ops
from plait._C import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "max_pool1d_with_indices",
    "max_pool2d_with_indices",
    "max_pool3d_with_indices",
]


_Sizes = int | Sequence[int]
_OutputSizes = int | Sequence[int | None]


def _output_sizes(input: Tensor, sizes: _OutputSizes, spatial_dims: int) -> _Sizes:
    """Replaces each None by the input's size."""
    if not isinstance(sizes, (tuple, list)) or None not in sizes or not _C.is_tensor(input):
        return cast(_Sizes, sizes)
    if len(sizes) != spatial_dims or input.ndim <= spatial_dims:
        raise ValueError(
            f"adaptive pooling: expected {spatial_dims} output sizes and an input of more "
            f"dimensions, but got {sizes} and shape {list(input.shape)}"
        )
    return [
        input.size(dim) if size is None else size for dim, size in enumerate(sizes, -spatial_dims)
    ]


def adaptive_max_pool1d(
    input: Tensor, output_size: _OutputSizes, return_indices: bool = False
) -> Any:
    """Max pooling of the last dimension to `output_size`, where None keeps a size."""
    return _C._adaptive_max_pool1d(input, _output_sizes(input, output_size, 1), return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: _OutputSizes, return_indices: bool = False
) -> Any:
    """Max pooling of the last two dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_max_pool2d(input, _output_sizes(input, output_size, 2), return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: _OutputSizes, return_indices: bool = False
) -> Any:
    """Max pooling of the last three dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_max_pool3d(input, _output_sizes(input, output_size, 3), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: _OutputSizes) -> Tensor:
    """Average pooling of the last dimension to `output_size`, where None keeps a size."""
    return _C.adaptive_avg_pool1d(input, _output_sizes(input, output_size, 1))


def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSizes) -> Tensor:
    """Average pooling of the last two dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool2d(input, _output_sizes(input, output_size, 2))


def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSizes) -> Tensor:
    """Average pooling of the last three dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool3d(input, _output_sizes(input, output_size, 3))


def _with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    return functools.partial(pool, return_indices=True)


max_pool1d_with_indices = _with_indices(_functional_ops.max_pool1d)
max_pool2d_with_indices = _with_indices(_functional_ops.max_pool2d)
max_pool3d_with_indices = _with_indices(_functional_ops.max_pool3d)
adaptive_max_pool1d_with_indices = _with_indices(adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = _with_indices(adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = _with_indices(adaptive_max_pool3d)
