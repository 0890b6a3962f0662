"""Ties, NaN, each of the kernel's algorithms, options and errors of sorts and scans."""

from math import inf, nan

import numpy as np
import pytest

import plait
from oracle import ALL_DTYPES, compare, compare_error, random_array

SPECIAL = np.array(
    [
        [1, nan, -0.0, 0, -inf, -nan, inf, 1],
        [nan] * 8,
        [3, 1, 3, 2, 1, 3, 1, -1],
        [0, -0.0, 0, -0.0, inf, inf, -inf, 5],
    ]
)


def tied(length, dtype="float32"):
    values = np.round(random_array((3, length), "float64") * 40)
    return values.astype("float32" if dtype == "bfloat16" else dtype)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_sort_is_stable_at_every_length(dtype, descending):
    for length in (1, 20, 300):
        values = random_array((3, length), dtype)
        compare(
            lambda fw, x: x.sort(dim=1, descending=descending, stable=True), values, dtype=dtype
        )


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("copies", [1, 40])
def test_nan_is_largest_and_zeros_are_equal(dtype, copies):
    values = np.tile(SPECIAL, copies)
    for descending in (False, True):
        compare(lambda fw, x, d=descending: x.sort(descending=d, stable=True), values, dtype=dtype)
    compare(lambda fw, x: (x.topk(3)[0], x.topk(3, largest=False)[0]), values, dtype=dtype)
    compare(lambda fw, x: (x.median(1), x.nanmedian(1)[0], x.kthvalue(7)[0]), values, dtype=dtype)
    compare(lambda fw, x: (x.median(), x.nanmedian(), x[1].nanmedian(0)[0]), values, dtype=dtype)


def test_extreme_integers_sort():
    values = np.array([0, 2**63 - 1, -(2**63), -1, 2**53 + 1, 2**53] * 30)
    compare(lambda fw, x: x.sort(stable=True), values)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("k", [1, 2, 15, 16, 100, 126, 999, 1000])
def test_selections_are_parts_of_the_stable_order(dtype, k):
    values = tied(1000, dtype)
    x = plait.from_numpy(values)
    order = np.argsort(values, stable=True)
    np.testing.assert_array_equal(x.topk(k, largest=False).indices, order[:, :k])
    np.testing.assert_array_equal(x.topk(k).indices, np.argsort(-values, stable=True)[:, :k])
    np.testing.assert_array_equal(x.kthvalue(k).indices, order[:, k - 1])
    np.testing.assert_array_equal(x.kthvalue(k).values, np.sort(values)[:, k - 1])


def test_mode_and_median_with_ties():
    compare(lambda fw, x: (*x.mode(), *x.median(1)), SPECIAL[2:3], order=1)
    compare(lambda fw, x: (x.mode()[0], x.median(1)), tied(500))
    compare(lambda fw, x: x.mode(), np.array([1, nan, nan, 2]))
    compare(lambda fw, x: x.median(), SPECIAL[2], order=2)
    compare(lambda fw, x: (x.median(), x.nanmedian()), SPECIAL[0], order=1)


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
def test_quantiles(name, interpolation):
    values = random_array((3, 4, 5), "float64")
    values[0, 1, 2] = values[2, :, 0] = nan

    def quantiles(fw, x, q):
        find = getattr(fw, name)
        return [
            find(x, fractions, dim, keepdim, interpolation=interpolation)
            for fractions in (q, q[1], 0.5)
            for dim in (None, 0, 1, -1)
            for keepdim in (False, True)
        ]

    compare(quantiles, values, np.array([0, 0.37, 0.5, 1]))


CALLS = {
    "sort": lambda x, dim: x.sort(dim),
    "argsort": lambda x, dim: x.argsort(dim),
    "topk": lambda x, dim: x.topk(1, dim),
    "kthvalue": lambda x, dim: x.kthvalue(1, dim, True),
    "median": lambda x, dim: x.median(dim),
    "mode": lambda x, dim: x.mode(dim),
    "cumsum": lambda x, dim: x.cumsum(dim),
    "cumprod": lambda x, dim: x.cumprod(dim),
    "logcumsumexp": lambda x, dim: x.logcumsumexp(dim),
    "cummax": lambda x, dim: x.cummax(dim),
}


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (2, 0, 3)])
@pytest.mark.parametrize("name", CALLS)
def test_small_shapes(name, shape):
    order = 0 if name == "argsort" else 1
    compare(lambda fw, x: CALLS[name](x, -1), random_array(shape), order=order)


def test_empty_lines():
    compare(
        lambda fw, x: (*x.sort(), *x.topk(0), x.cumprod(1), *x.cummin(1)), np.ones((2, 0)), order=1
    )
    compare(lambda fw, x: (x.median(), x.nanmedian()), np.ones(0))
    compare(lambda fw, x: x.topk(0), np.ones(3), order=1)


def test_products_with_zeros_have_exact_derivatives():
    values = np.array([[2, 0, 3, 4.0], [0, 0, 5, 1], [1, 2, 0, 0], [3, 0, 2, 0]])
    compare(lambda fw, x: (x.cumprod(0), x.cumprod(1)), values, order=2)
    compare(lambda fw, x: (x * 1).cumprod_(1), values, order=1)


def test_scans_of_special_values():
    compare(lambda fw, x: (x.cummax(1), x.cummin(1), x.cummax(0), x.cumsum(1)), SPECIAL)
    values = np.array([[-inf, -inf, 0, 1000, -1000], [1, inf, inf, 0, nan], [nan, 1, 2, inf, 0]])
    compare(lambda fw, x: (x.logcumsumexp(1), x.logcumsumexp(0)), values)
    compare(lambda fw, x: x.logcumsumexp(0), np.array([-500, 0, 1000, 999, -1000.0]), order=1)
    compare(lambda fw, x: x.cummax(1), SPECIAL[2:3], order=1)


def test_scans_over_many_bands():
    values = random_array((2, 5, 1025), "float64")
    compare(
        lambda fw, x: (x.cumsum(1), x.cumprod(1), x.logcumsumexp(1), *x.cummin(1)), values, order=1
    )


def test_running_totals_are_wide():
    assert plait.full((2**16,), 0.1).cumsum(0)[-1].item() == np.float32(0.1) * 2**16
    assert plait.ones(4096, dtype=plait.float16).cumsum(0)[-1].item() == 4096


def test_scan_dtypes():
    values = np.array([1.5, 2.5, 100, 100])
    compare(
        lambda fw, x: (x.cumsum(0, dtype=fw.int8), (x > 2).cumsum(0), (x > 2).cumprod(0)), values
    )
    compare(lambda fw, x: fw.cumsum(x, 0, out=fw.empty(4, dtype=fw.int32)), values)


def test_a_refused_out_pair_is_left_alone():
    values = plait.zeros(2)
    with pytest.raises(RuntimeError, match="dtypes"):
        plait.sort(plait.ones(2), out=(values, plait.zeros(2)))
    assert values.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.ones(2).topk(3), r"topk: .*\[0, 2\].* 3"),
        (lambda fw: fw.ones(2).topk(-1), "topk"),
        (lambda fw: fw.ones(2).kthvalue(0), r"kthvalue: .*\[1, 2\]"),
        (lambda fw: fw.ones(0).kthvalue(1), "kthvalue"),
        (lambda fw: fw.ones(0).median(0), "median"),
        (lambda fw: fw.ones(2, 0).mode(), "mode"),
        (lambda fw: fw.ones(2).sort(1), "sort"),
        (lambda fw: fw.ones(2).cumsum(-2), "cumsum"),
        (lambda fw: fw.ones(2).cumsum_(0, dtype=fw.float64), "cumsum"),
        (lambda fw: fw.ones(2).long().logcumsumexp(0), "logcumsumexp"),
        (lambda fw: fw.ones(2).quantile(1.5), "1.5"),
        (lambda fw: fw.ones(2).quantile(fw.tensor([0.5, nan])), "nan"),
        (lambda fw: fw.ones(2).quantile(fw.ones(1, 1)), "vector"),
        (lambda fw: fw.ones(0).quantile(0.5), "quantile"),
        (lambda fw: fw.ones(2).long().quantile(0.5), "int64"),
        (lambda fw: fw.ones(2).quantile(0.5, interpolation="cubic"), "cubic"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)
