"""ONNX leaves open what its maxima, minima and sorts make of NaN. In plait it wins."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable

from plait import _C
from plait.onnx._builder import Builder, Value


def is_nan(builder: Builder, x: Value) -> Value:
    return builder.add("IsNaN", x, dtype=_C.bool)


def flags(builder: Builder, x: Value) -> Value:
    """1 for NaN and 0 for a number, in a dtype that every maximum takes."""
    return builder.cast(is_nan(builder, x), _C.float32)


def keeping_nan(
    builder: Builder, result: Value, maximum: Callable[..., Value], *inputs: Value
) -> Value:
    """`result`, but NaN wherever it read one. `maximum` reads the same places of the inputs."""
    if not result.dtype.is_floating_point:
        return result
    found = builder.cast(maximum(*(flags(builder, x) for x in inputs)), _C.bool)
    return builder.add("Where", found, builder.constant(math.nan, result.dtype), result)


def sort_keys(builder: Builder, x: Value) -> Value:
    """Numbers in the order of `x`. NaN becomes infinity, and that the largest float64."""
    if not x.dtype.is_floating_point:
        return x
    largest, infinity = (builder.constant(n, _C.float64) for n in (sys.float_info.max, math.inf))
    finite = builder.add("Min", builder.cast(x, _C.float64), largest)
    return builder.add("Where", is_nan(builder, x), infinity, finite)
