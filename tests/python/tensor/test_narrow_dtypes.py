"""Reductions, searches and scans read bool, bytes, int16 and half types as they are stored."""

import functools

import numpy as np
import pytest

import plait

DTYPES = [plait.bool, plait.uint8, plait.int8, plait.int16, plait.float16, plait.bfloat16]
# `x` is a vector, `m` a matrix of the same elements, and `few` a short sorted vector.
ANY = """
    x.argmax(); m.argmin(0); m.t().argmax(1); m.max(1); m.view(2, 4, -1).permute(2, 0, 1).min(2)
    x.cummax(0); m.cummin(0); x.median(0); x.nanmedian(0); m.median(1); x.mode(); m.mode()
    x.kthvalue(7); x.topk(5); x.topk(5, largest=False); m.topk(3); x.sort(); m.sort(descending=True)
    x.cumsum(0); m.cumsum(0); m.t().cumprod(1)
    x.view(2, -1).sort(descending=True); plait.bucketize(x, few); plait.searchsorted(ordered, few)
    plait.bucketize(m, few, out_int32=True, right=True); plait.isin(m, few)
"""
NUMBERS = "x.cumsum(0, dtype=x.dtype); m.cumprod(0, dtype=x.dtype); x.dot(x)"
COUNTS = "x.bincount(); x.bincount(x)"
HALVES = """
    x.histc(7); x.histc(7, -1, 2); m.logcumsumexp(1); x.norm(); m.norm(3, 0); m.softmax(1)
    m.log_softmax(0); m.view(1, 8, 4, -1).softmax(2)
"""


def cases():
    for dtype in DTYPES:
        texts = [ANY, NUMBERS * (dtype != plait.bool), HALVES * dtype.is_floating_point]
        texts.append(COUNTS * (dtype == plait.uint8))
        for op in ";".join(texts).replace("\n", ";").split(";"):
            if op := op.strip():
                yield pytest.param(op, dtype, id=f"{op}-{dtype}")


def operands(x, rows):
    few = x[:9].sort().values
    ordered = x.sort().values
    return {"plait": plait, "x": x, "m": x.view(rows, -1), "few": few, "ordered": ordered}


def tensors_of(result):
    return list(result) if isinstance(result, tuple) else [result]


@pytest.fixture(scope="module")
def numbers():
    return plait.tensor(np.random.default_rng(0).normal(size=2**21), dtype=plait.float32)


def narrowed(numbers, dtype):
    if dtype == plait.bool:
        return numbers > 0
    return numbers.to(dtype) if dtype.is_floating_point else (numbers * 9000).long().to(dtype)


def test_no_wider_copy_is_made(numbers, request):
    # Each thread has some working memory.
    request.addfinalizer(functools.partial(plait.set_num_threads, plait.get_num_threads()))
    plait.set_num_threads(1)
    known, wasteful = {}, {}
    for op, dtype in (case.values for case in cases()):
        names = known.get(dtype) or known.setdefault(
            dtype, operands(narrowed(numbers, dtype), 2048)
        )
        plait.cpu.reset_peak_memory_stats()
        before = plait.cpu.memory_stats()["peak_allocated_bytes"]
        result_bytes = sum(result.nbytes for result in tensors_of(eval(op, names)))
        extra = plait.cpu.memory_stats()["peak_allocated_bytes"] - before - result_bytes
        # Any widened copy would take four bytes for each element.
        if extra > 2.5 * numbers.numel():
            wasteful[op, dtype] = extra / numbers.numel()
    assert not wasteful


@pytest.mark.parametrize(("op", "dtype"), list(cases()))
def test_results_are_those_of_a_wide_dtype(numbers, op, dtype):
    x = narrowed(numbers[: 2**19 if "softmax" in op else 2**17], dtype)
    wide = plait.float32 if dtype.is_floating_point else plait.int32
    expected = tensors_of(eval(op, operands(x.to(wide), 256)))
    for ours, theirs in zip(tensors_of(eval(op, operands(x, 256))), expected, strict=True):
        plait.testing.assert_close(ours, theirs.to(ours.dtype), equal_nan=True)


@pytest.mark.parametrize("dtype", [plait.float16, plait.bfloat16])
@pytest.mark.parametrize("length", [20, 2**16])
@pytest.mark.parametrize("pool", [[np.nan], [0.0, -0.0], [np.nan, -np.nan, np.inf, -np.inf, 1, -2]])
def test_special_values_in_long_and_short_lines(dtype, length, pool):
    wide = plait.tensor(np.random.default_rng(0).choice(pool, (length, 2)), dtype=plait.float32)
    for op in ("sort", "max", "min", "median", "nanmedian", "mode", "cummax"):
        assert getattr(wide.to(dtype), op)(0).indices.equal(getattr(wide, op)(0).indices), op


def test_pieces_add_up_to_numpys_results():
    values = np.random.default_rng(0).integers(0, 256, 200_001).astype("u1")
    x, few = plait.tensor(values), values[:20]
    assert x.bincount(x).tolist() == np.bincount(values, values).tolist()
    assert x.float().histc(4, 0, 256).tolist() == np.histogram(values, 4, (0, 256))[0].tolist()
    assert plait.isin(x, x[:20], invert=True).tolist() == (~np.isin(values, few)).tolist()
    places = plait.bucketize(x, x[:20].sort().values, out_int32=True)
    assert places.tolist() == np.searchsorted(np.sort(few), values).tolist()
