"""Holds an op against a reference, and against itself in every form that it can take."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from plait import _C
from plait._C import Tensor
from plait.autograd._gradcheck_base import _is_floating
from plait.autograd.grad_mode import enable_grad
from plait.testing._case import _TOLERANCES, _Case, _Function
from plait.testing._layouts import FORMATS, STRIDES, with_gaps
from plait.testing._transforms import check_jvp, check_vmap

CHECKS = (
    "values",
    "dtypes",
    "inputs",
    "meta",
    "gradients",
    "strides",
    "formats",
    "inplace",
    "out",
    "decomposition",
    "jvp",
    "vmap",
    "compiled",
    "decomposed graph",
)


def _in_precision(tensor: Tensor, dtype: _C.dtype) -> _C.dtype:
    return dtype.to_complex() if tensor.is_complex() else dtype


def _cast(inputs: Sequence[Any], dtype: _C.dtype) -> list[Any]:
    tensors = [_C.tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    return [x.to(_in_precision(x, dtype)) if _is_floating(x) else x for x in tensors]


def check_op(
    op: _Function,
    inputs: Sequence[Any] | Callable[[_C.dtype], Sequence[Any]],
    reference: _Function,
    *,
    dtypes: Sequence[_C.dtype] = (_C.float32, _C.float64, _C.float16, _C.bfloat16),
    inplace: _Function | None = None,
    out: _Function | None = None,
    order: int = 2,
    constants: Collection[int] = (),
    tolerance: float = 1,
    random: bool = False,
    fullgraph: bool = False,
    device: _C.device | str | None = None,
    skip: Collection[str] = (),
) -> None:
    """Makes every check of `CHECKS` on `op(*inputs)`, and raises AssertionError if one fails.

    Args:
        op: Returns a tensor, a number or a sequence of them.
        inputs: Arrays, tensors and other values. Those of floating point are cast to each of
            `dtypes` in turn. Or a function that gives the arguments for a dtype.
        reference: The same function on NumPy arrays. It gets half types as float32.
        dtypes: The dtypes to check. Finite differences need float64 or complex128 among them.
        inplace: The form that overwrites and returns the first tensor.
        out: The form that takes `out=`, which is often `op` itself.
        order: How many derivatives to check.
        constants: The positions of floating-point inputs that have no gradient.
        tolerance: A factor on the default tolerances.
        random: The op draws from the default generator. The reference then gives only shapes and
            dtypes, and a seed must reproduce the values.
        fullgraph: The op must become one graph. Otherwise the checks of graphs and of `vmap` pass
            where it is refused for reading values.
        device: Where the input tensors go, and what factories default to meanwhile.
        skip: Checks to leave out, such as "meta" if the result's shape depends on values.
    """
    skipped = {skip} if isinstance(skip, str) else set(skip)
    if unknown := skipped - set(CHECKS):
        raise ValueError(f"check_op: expected skip to name some of {CHECKS}, but got {unknown}")
    if not dtypes:
        raise ValueError("check_op: expected at least one dtype")
    checks = set(CHECKS) - skipped
    if "gradients" not in checks:
        order = 0
    strides = STRIDES if "strides" in checks else {}
    formats = FORMATS if "formats" in checks else {}

    def check(dtype: _C.dtype) -> None:
        given = list(inputs(dtype)) if callable(inputs) else _cast(inputs, dtype)
        given = [x.to(device) if isinstance(x, Tensor) else x for x in given]
        variables = [
            i for i, x in enumerate(given) if order and _is_floating(x) and i not in constants
        ]
        case = _Case(
            op, given, dtype, variables if dtype.to_real() in _TOLERANCES else [], tolerance, random
        )
        expected = case.expect(reference)
        if "values" in checks:
            case.values(expected)
        if "dtypes" in checks:
            case.dtypes(reference, expected)
        if "inputs" in checks:
            case.unchanged_inputs()
        if case.variables:
            case.gradients(order)
        if case.positions:
            if "meta" in checks:
                case.meta()
            case.layouts("strides", strides)
            case.layouts("formats", formats)
            if strides and case.variables:
                case.broadcast_gradient()
            if inplace and "inplace" in checks:
                case.inplace(inplace, strides | formats)
        if out and "out" in checks:
            case.out(out, {"with gaps": with_gaps, **formats})
        if "decomposition" in checks:
            case.decomposition()
        if "jvp" in checks and case.variables:
            check_jvp(case, order)
        if "vmap" in checks:
            check_vmap(case, fullgraph, thorough=dtype == dtypes[0])
        if "compiled" in checks:
            # Layouts are the same in every dtype.
            case.compiled(strides | formats if dtype == dtypes[0] else {}, fullgraph)
            if case.positions and inplace and "inplace" in checks:
                case.inplace_in_graphs(inplace, fullgraph)
        if "decomposed graph" in checks:
            case.decomposed_graph(fullgraph)

    state = _C.get_rng_state()
    try:
        with enable_grad(), nullcontext() if device is None else _C.device(device):
            for dtype in dtypes:
                check(dtype)
    finally:
        _C.set_rng_state(state)
