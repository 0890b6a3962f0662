"""Pooling of (N, C, ...) or (C, ...) inputs.

A size is one number, or one for each spatial dimension. `stride` defaults to `kernel_size`, and
`ceil_mode` keeps a last window that reaches past the padded input. With `return_indices`, max
pooling also gives each value's position in its flattened channel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from plait import _C
from plait._C import Tensor
from plait._C import _lp_pool1d as lp_pool1d
from plait._C import _lp_pool2d as lp_pool2d
from plait._C import _lp_pool3d as lp_pool3d
from plait._C import _max_unpool1d as max_unpool1d
from plait._C import _max_unpool2d as max_unpool2d
from plait._C import _max_unpool3d as max_unpool3d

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
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

_Sizes = int | Sequence[int]
_OutputSizes = int | Sequence[int | None]


def max_pool1d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window over the last dimension. NaN wins."""
    return _C._max_pool1d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window over the last two dimensions. NaN wins."""
    return _C._max_pool2d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest value of each window over the last three dimensions. NaN wins."""
    return _C._max_pool3d(input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window over the last dimension."""
    return _C._avg_pool1d(input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last two dimensions."""
    return _C._avg_pool2d(
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window over the last three dimensions."""
    return _C._avg_pool3d(
        input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def _output_sizes(input: Tensor, sizes: _OutputSizes, spatial_dims: int) -> _Sizes:
    """Replaces each None by the input's size."""
    if not isinstance(sizes, (tuple, list)) or None not in sizes:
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
    return _C._adaptive_avg_pool1d(input, _output_sizes(input, output_size, 1))


def adaptive_avg_pool2d(input: Tensor, output_size: _OutputSizes) -> Tensor:
    """Average pooling of the last two dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool2d(input, _output_sizes(input, output_size, 2))


def adaptive_avg_pool3d(input: Tensor, output_size: _OutputSizes) -> Tensor:
    """Average pooling of the last three dimensions to `output_size`, where None keeps a size."""
    return _C._adaptive_avg_pool3d(input, _output_sizes(input, output_size, 3))


def _with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    return functools.partial(pool, return_indices=True)


max_pool1d_with_indices = _with_indices(max_pool1d)
max_pool2d_with_indices = _with_indices(max_pool2d)
max_pool3d_with_indices = _with_indices(max_pool3d)
adaptive_max_pool1d_with_indices = _with_indices(adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = _with_indices(adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = _with_indices(adaptive_max_pool3d)
