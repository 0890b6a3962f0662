"""The ways in which the same values can lie in memory. Each function returns a new tensor."""

from collections.abc import Callable

from plait import _C
from plait._C import Tensor

Layout = Callable[[Tensor], Tensor]


def row_major(x: Tensor) -> Tensor:
    return _C.empty(x.shape, dtype=x.dtype, device=x.device).copy_(x.detach())


def with_gaps(x: Tensor) -> Tensor:
    # An op that reads the gaps gives a visibly wrong result.
    filler = float("nan") if x.is_floating_point() else 1 if x.dtype == _C.bool else 113
    buffer = _C.full((*x.shape, 2), filler, dtype=x.dtype, device=x.device)
    return buffer.select(-1, 1).copy_(x.detach())


def column_major(x: Tensor) -> Tensor:
    backwards = list(reversed(range(x.ndim)))
    return row_major(x.permute(backwards)).permute(backwards)


def channels_last(x: Tensor) -> Tensor:
    return row_major(x.movedim(1, -1)).movedim(-1, 1) if x.ndim > 2 else row_major(x)


def nhwc(x: Tensor) -> Tensor:
    return row_major(x) if x.is_complex() else _C.format_cast(row_major(x), "NHWC")


def blocked(x: Tensor) -> Tensor:
    has_format = 1 <= x.ndim <= 4 and not x.is_complex()
    return _C.format_cast(row_major(x), "NC1HWC0") if has_format else row_major(x)


def packed(x: Tensor) -> Tensor:
    return _C._packed(row_major(x)) if x.ndim > 2 else row_major(x)


STRIDES: dict[str, Layout] = {
    "with gaps": with_gaps,
    "column-major": column_major,
    "channels-last": channels_last,
}

FORMATS: dict[str, Layout] = {
    "NHWC": nhwc,
    "NC1HWC0": blocked,
    "packed like a convolution's result": packed,
}
