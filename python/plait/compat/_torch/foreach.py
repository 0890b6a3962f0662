"""`torch._foreach_*`, which libraries' own optimizers call: one op for each tensor of a list."""

from collections.abc import Sequence
from typing import Any

import plait
from plait import Tensor
from plait.compat._additions import at

_OPS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min copy cos cosh div erf erfc exp
    expm1 floor frac lerp lgamma log log10 log1p log2 maximum minimum mul neg pow reciprocal round
    rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc zero
"""


def _rows(op: str, operands: Sequence[Any]) -> list[tuple[Any, ...]]:
    """The operands of each call. One that is no list serves all."""
    counts = {len(each) for each in operands if isinstance(each, list | tuple)}
    if len(counts) != 1:
        raise RuntimeError(f"_foreach_{op}: expected lists of one length, but got {sorted(counts)}")
    (count,) = counts
    columns = (each if isinstance(each, list | tuple) else [each] * count for each in operands)
    return list(zip(*columns, strict=True))


def _define(op: str) -> None:
    def each(*operands: Any, **options: Any) -> tuple[Tensor, ...] | Any:
        function = getattr(Tensor if op.endswith("_") else plait, op)
        if op.startswith("addc"):
            factor = operands[3] if len(operands) > 3 else options.get("value", 1)
            factor = options.get("scalars", factor)
            factor = factor.tolist() if isinstance(factor, Tensor) else factor
            rows = _rows(op, (*operands[:3], factor))
            results = [function(*tensors, value=value) for *tensors, value in rows]
        else:
            given = [options.pop(k) for k in ("other", "scalar", "weight") if k in options]
            results = [function(*row, **options) for row in _rows(op, (*operands, *given))]
        return operands[0] if op.endswith("_") else tuple(results)

    at(f"_foreach_{op}")(each)


for _op in _OPS.split():
    _define(f"{_op}_")
    if _op not in ("copy", "zero"):
        _define(_op)


@at("_foreach_norm")
def _norms(
    tensors: Sequence[Tensor], ord: float = 2, dtype: plait.dtype | None = None
) -> tuple[Tensor, ...]:
    return tuple(plait.linalg.vector_norm(tensor, ord, dtype=dtype) for tensor in tensors)


@at("_foreach_max")
def _maxima(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(tensor.max() for tensor in tensors)
