"""Matrix products, against PyTorch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import plait
from oracle import (
    FLOAT_DTYPES,
    INTEGER_DTYPES,
    assert_same,
    compare,
    compare_error,
    packed,
    random_array,
)

LAYOUTS = ["plain", "transposed", "rows apart", "columns apart", "expanded", "permuted"]


def linear(fw, *args):
    return (torch.nn.functional.linear if fw is torch else plait._C._linear)(*args)


def arrays(*shapes, dtype="float64"):
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def laid_out(fw, x, layout):
    """A tensor of the same shape whose strides are of the named kind."""
    if layout == "columns apart":
        return fw.stack([x, x], -1).select(-1, 1)
    if layout == "rows apart":
        return fw.cat([x, x], -1).narrow(-1, x.shape[-1], x.shape[-1])
    if layout == "expanded":
        return x.sum(0, keepdim=True).expand(*x.shape)
    if layout == "plain" or x.dim() < 2:
        return x
    other = -1 if layout == "transposed" else 0
    return x.transpose(-2, other).contiguous().transpose(-2, other)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=5),
    st.sampled_from(LAYOUTS),
    st.sampled_from(LAYOUTS),
    st.sampled_from(["float32", "float64"]),
)
def test_matmul_of_any_ranks_and_strides(shapes, layout_a, layout_b, dtype):
    compare(
        lambda fw, a, b: laid_out(fw, a, layout_a) @ laid_out(fw, b, layout_b),
        *arrays(*shapes.input_shapes, dtype=dtype),
        order=2,
    )


@pytest.mark.parametrize("dtype", FLOAT_DTYPES + INTEGER_DTYPES)
@pytest.mark.parametrize(
    "shapes",
    [
        [(201, 131), (131, 263)],
        [(3, 70, 90), (3, 90, 110)],
        [(2, 3, 17, 33), (33, 65)],
        [(35, 33), (5, 33, 7)],
        [(300, 500), (500,)],
        [(500,), (500, 300)],
        [(1000,), (1000,)],
        [(150, 1), (1, 130)],
    ],
)
def test_larger_products_are_exact_on_small_integers(shapes, dtype):
    a, b = arrays(*shapes, dtype="int64")
    exact = torch.from_numpy(np.asarray(a @ b)).to(getattr(torch, dtype))
    x, y = (plait.from_numpy(v).to(getattr(plait, dtype)) for v in (a, b))
    for layout_a, layout_b in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 2), (3, 5)]:
        product = laid_out(plait, x, LAYOUTS[layout_a]) @ laid_out(plait, y, LAYOUTS[layout_b])
        assert_same(product, exact, tolerance=1e-30)


@pytest.mark.parametrize("dtype", [*FLOAT_DTYPES, "int32"])
@pytest.mark.parametrize("batch", [(), (1,), (40,), (3, 50), (0,)])
def test_linear(batch, dtype):
    values = arrays((*batch, 24), (36, 24), (36,), dtype="int32")
    if dtype == "int32":
        compare(linear, *values)
    else:
        # Eighths keep the sums exact, however a framework orders or rounds them.
        compare(linear, *(v / 8 for v in values), dtype=dtype)


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (3, 4)],
        [(2, 5, 4), (3, 4), (3,)],
        [(4,), (3, 4), (3,)],
        [(5, 4), (3, 4), (5, 3)],
        [(5, 4), (3, 4), (1,)],
        [(2, 5, 4), (4,), ()],
        [(5, 0), (3, 0), (3,)],
        [(0, 4), (3, 4), (3,)],
        [(2, 5, 4), (0, 4), (0,)],
    ],
)
def test_linear_gradients(shapes):
    compare(linear, *arrays(*shapes), order=2)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("mm", [(3, 4), (4, 5)]),
        ("bmm", [(2, 3, 4), (2, 4, 5)]),
        ("mv", [(3, 4), (4,)]),
        ("dot", [(4,), (4,)]),
        ("outer", [(3,), (4,)]),
        ("addmm", [(5,), (3, 4), (4, 5)]),
        ("baddbmm", [(5,), (2, 3, 4), (2, 4, 5)]),
    ],
)
def test_functions_and_methods(name, shapes):
    compare(lambda fw, *args: getattr(fw, name)(*args), *arrays(*shapes), order=2)
    compare(lambda fw, first, *rest: getattr(first, name)(*rest), *arrays(*shapes))


@pytest.mark.parametrize("shape", [(), (5,), (3, 1), (3, 5)])
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1), (0.5, -2), (0, 3), (2, 0)])
def test_addmm_scales(shape, beta, alpha):
    def addmm(fw, *args):
        return fw.addmm(*args, beta=beta, alpha=alpha)

    compare(addmm, *arrays(shape, (3, 4), (4, 5)), order=1)
    compare(addmm, *arrays(shape, (3, 4), (4, 5), dtype="int32"))


@pytest.mark.parametrize("order", [0, 1])
def test_zero_beta_ignores_nan(order):
    nans = np.full((2, 3, 5), np.nan)
    compare(
        lambda fw, *args: fw.baddbmm(*args, beta=0),
        nans,
        *arrays((2, 3, 4), (2, 4, 5)),
        order=order,
    )


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("size", [3, 40])
def test_nan_and_infinity_spread(dtype, size):
    a, b = np.zeros((size, size)), np.ones((size, size))
    a[0, 1], b[2, 2] = np.nan, np.inf
    compare(lambda fw, a, b: a @ b, a, b, dtype=dtype)


def test_packed_operands():
    a, b = arrays((2, 3, 4, 5), (2, 3, 5, 4), dtype="float32")
    ours = packed(plait.from_numpy(a)) @ packed(plait.from_numpy(b))
    assert_same(ours, torch.from_numpy(a @ b))


def test_out():
    def into_new_and_operand(fw, a, b):
        out = fw.empty(0, dtype=fw.float64)
        assert fw.matmul(a, b, out=out) is out
        columns = fw.empty(3, 3, dtype=fw.float64).t()
        return out, fw.mm(a, b, out=columns)

    compare(into_new_and_operand, *arrays((3, 3), (3, 3)))


@pytest.mark.parametrize("product", [lambda x, w: x @ w.t(), lambda x, w: linear(plait, x, w)])
def test_weight_gradient_has_the_weights_strides(product):
    weight = plait.ones(3, 4, requires_grad=True)
    (grad,) = plait.autograd.grad(product(plait.ones(2, 5, 4), weight).sum(), [weight])
    assert grad.stride() == weight.stride()


def test_meta():
    product = plait.empty(7, 1, 3, 4, device="meta") @ plait.empty(2, 4, 5, device="meta")
    assert (tuple(product.shape), product.device.type) == ((7, 2, 3, 5), "meta")


def test_threads_share_kernels_and_outlast_the_cache():
    a, b = arrays((2200, 64), (64, 48), dtype="int8")
    expected = (a.astype("int64") @ b).astype("float32")
    a, b = plait.from_numpy(a).float(), plait.from_numpy(b).float()

    def check(rows):
        assert np.array_equal((a[rows : 2 * rows] @ b).numpy(), expected[rows : 2 * rows])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, [rows for size in range(8, 1100) for rows in (size, 500)]))


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda fw: fw.ones(2, 3) @ fw.ones(4, 5), r"matmul: .* \[2, 3\] and \[4, 5\]"),
        (lambda fw: fw.ones(()) @ fw.ones(3), "at least one dimension"),
        (lambda fw: fw.ones(2, 3, 4) @ fw.ones(3, 4, 5), "matmul"),
        (lambda fw: fw.ones(2, 3) @ fw.ones(3, 2).double(), "float32 and float64"),
        (lambda fw: fw.ones(2, 2).bool() @ fw.ones(2, 2).bool(), "bool"),
        (lambda fw: fw.ones(2, 2) @ 2, "unsupported operand"),
        (lambda fw: fw.mm(fw.ones(3), fw.ones(3, 3)), "mm: expected a 2-D"),
        (lambda fw: fw.bmm(fw.ones(1, 3, 3), fw.ones(2, 3, 3)), "equal batch sizes"),
        (lambda fw: fw.mv(fw.ones(3, 3), fw.ones(2)), "mv: expected equal inner sizes"),
        (lambda fw: fw.dot(fw.ones(3), fw.ones(1)), "dot: expected equal inner sizes"),
        (lambda fw: fw.outer(fw.ones(3, 1), fw.ones(3)), "outer: expected a 1-D"),
        (lambda fw: fw.addmm(fw.ones(2, 3, 3), fw.ones(3, 3), fw.ones(3, 3)), "broadcasts"),
        (lambda fw: linear(fw, fw.ones(2, 3), fw.ones(4, 5)), "linear: expected equal inner"),
        (lambda fw: linear(fw, fw.ones(2, 3), fw.ones(4, 3), fw.ones(3)), "broadcasts"),
        (lambda fw: linear(fw, fw.ones(2, 3), fw.ones(4, 3), fw.ones(4).half()), "same dtype"),
        (lambda fw: fw.mm(fw.ones(2, 2), fw.ones(2, 2), out=fw.ones(2, 2).double()), "dtype"),
        (lambda fw: fw.ones(1, 1).expand(2**40, 1) @ fw.ones(1, 1).expand(1, 2**40), "matmul"),
    ],
)
def test_errors(function, match):
    compare_error(function, match)


@pytest.mark.parametrize("transposed", [False, True])
def test_decoding_goes_on_after_the_weights_that_threads_read_ahead_are_freed(transposed):
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, (1, 640)).astype("float32")
    arrays = [rng.integers(-3, 4, (640, 640)).astype("float32") for _ in range(4)]
    weights = [plait.tensor(array) for array in arrays]
    while weights:
        for weight, array in list(zip(weights, arrays, strict=False)) * 2:
            product = plait.tensor(x) @ (weight.T if transposed else weight)
            assert np.array_equal(product.numpy(), x @ (array.T if transposed else array))
        del weights[-1], weight
        plait.cpu.empty_cache()
