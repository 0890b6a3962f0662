import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import plait
import plait.nn.functional as F
from layouts import LAYOUTS, in_layout
from oracle import FLOAT_DTYPES, INTEGER_DTYPES, compare, compare_error, random_array

quick = settings(max_examples=120, deadline=None, derandomize=True, database=None)
CHANNELS = st.sampled_from([1, 2, 5, 16, 23, 32])


def pool(fw, kind, dims):
    return getattr(fw.nn.functional, f"{kind}_pool{dims}d")


@st.composite
def sliding_cases(draw, dilations):
    dims = draw(st.integers(1, 3))
    kernel = [draw(st.integers(1, 4)) for _ in range(dims)]
    dilation = [draw(dilations) for _ in kernel]
    sizes = [(k - 1) * d + draw(st.integers(1, 5)) for k, d in zip(kernel, dilation, strict=True)]
    window = {
        "kernel_size": kernel,
        "stride": draw(st.none() | st.tuples(*[st.integers(1, 3)] * dims)),
        "padding": [draw(st.integers(0, k // 2)) for k in kernel],
        "ceil_mode": draw(st.booleans()),
    }
    return (
        dims,
        (*draw(st.sampled_from([(), (1,), (2,)])), draw(CHANNELS), *sizes),
        window,
        dilation,
    )


layouts = st.sampled_from(LAYOUTS)
dtypes = st.sampled_from(["float32", "float64"])
orders = st.integers(1, 2)


@quick
@given(sliding_cases(st.integers(1, 3)), layouts, dtypes, orders)
def test_max_pool(case, layout, dtype, order):
    dims, shape, window, dilation = case

    def run(fw, x):
        x = in_layout(fw, x, layout)
        y, indices = pool(fw, "max", dims)(x, **window, dilation=dilation, return_indices=True)
        return y * y, indices

    # Rounded, so that there are ties.
    compare(run, random_array(shape, dtype).round(1), order=order)


@quick
@given(
    sliding_cases(st.just(1)), layouts, dtypes, orders, st.booleans(), st.sampled_from([None, 3])
)
def test_avg_pool(case, layout, dtype, order, count_include_pad, divisor):
    dims, shape, window, _ = case
    assume(dims > 1 or divisor is None)
    window = {k: v for k, v in (window | {"divisor_override": divisor}).items() if v is not None}

    def run(fw, x):
        x = in_layout(fw, x, layout)
        return pool(fw, "avg", dims)(x, **window, count_include_pad=count_include_pad).square()

    compare(run, random_array(shape, dtype), order=order)


@quick
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 7)), min_size=1, max_size=3),
    CHANNELS,
    st.booleans(),
    layouts,
    orders,
)
def test_adaptive_pools(axes, channels, batched, layout, order):
    sizes, output = zip(*axes, strict=True)

    def run(fw, x):
        x = in_layout(fw, x, layout)
        maxima, indices = pool(fw, "adaptive_max", len(axes))(x, output, return_indices=True)
        return maxima * pool(fw, "adaptive_avg", len(axes))(x, output), indices

    compare(run, random_array((2,) * batched + (channels, *sizes), "float64"), order=order)


def test_none_keeps_a_size():
    x = random_array((2, 3, 5, 7))
    compare(lambda fw, x: fw.nn.functional.adaptive_avg_pool2d(x, (None, 2)), x)
    compare(lambda fw, x: fw.nn.functional.adaptive_max_pool2d(x, [2, None]), x)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kernel", [2, 16, 17])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_images_and_windows(layout, kernel, dtype):
    def run(fw, x):
        x = in_layout(fw, x, layout)
        return pool(fw, "max", 2)(x, kernel, 7, return_indices=True), pool(fw, "avg", 2)(x, kernel)

    x = random_array((3, 21, 40, 41), dtype)
    compare(lambda fw, x: run(fw, x)[0], x, order=1)
    compare(lambda fw, x: run(fw, x)[1], x, order=1)


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_float_dtypes(kind, dtype):
    compare(
        lambda fw, x: pool(fw, kind, 2)(x, 3, 2, 1),
        random_array((2, 4, 7, 6)),
        dtype=dtype,
        order=1,
    )


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_max_pool_of_integers_is_exact(dtype):
    x = np.iinfo(dtype).max - np.abs(random_array((2, 3, 6, 5), dtype))
    compare(lambda fw, x: pool(fw, "max", 2)(x, 3, 1, 1, return_indices=True), x)


def test_ties_and_nan_in_large_windows():
    x = random_array((1, 4, 20, 18)).round()
    x[0, 1, 3:5, 2], x[0, 2] = np.nan, -np.inf
    compare(lambda fw, x: pool(fw, "adaptive_max", 2)(x, 2, return_indices=True), x, order=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nan_wins_and_infinities_count(layout):
    x = random_array((1, 17, 4, 4))
    x[..., 0, 1] = np.nan
    x[..., 2:, :2] = -np.inf
    x[..., 3, 3] = np.inf
    compare(
        lambda fw, x: pool(fw, "max", 2)(in_layout(fw, x, layout), 2, return_indices=True),
        x,
        order=1,
    )


@pytest.mark.parametrize("kind", ["max", "avg", "adaptive_max", "adaptive_avg"])
def test_empty_batch_meta_and_strides(kind):
    compare(lambda fw, x: pool(fw, kind, 2)(x, 2), random_array((0, 3, 4, 4)), order=1)
    assert pool(plait, kind, 2)(plait.empty(2, 3, 4, 4, device="meta"), 2).shape == (2, 3, 2, 2)

    def strides(fw, x):
        return pool(fw, kind, 2)(x.contiguous(memory_format=fw.channels_last), 2).stride()

    compare(strides, random_array((2, 3, 4, 6)))


def test_adaptive_pool_to_nothing_has_zero_gradient():
    x = plait.ones(2, 3, 4, 4, requires_grad=True)
    (F.adaptive_avg_pool2d(x, (0, 2)) + F.adaptive_max_pool2d(x, (0, 2))).sum().backward()
    assert plait.equal(x.grad, plait.zeros(2, 3, 4, 4))


def test_max_pool_does_not_keep_its_input():
    x = plait.from_numpy(random_array((1, 2, 4, 4))).requires_grad_()
    hidden = x * 1
    y = F.max_pool2d(hidden, 2)
    hidden.detach().zero_()
    y.sum().backward()
    expected = torch.from_numpy(random_array((1, 2, 4, 4))).requires_grad_()
    torch.nn.functional.max_pool2d(expected, 2).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), expected.grad.numpy())


@pytest.mark.parametrize(
    ("kind", "shape", "arguments", "message"),
    [
        ("max", (4, 4), (2,), "3-D or 4-D"),
        ("max", (1, 1, 0, 4), (2,), "non-empty"),
        ("max", (1, 1, 4, 4), (0,), "kernel_size"),
        ("max", (1, 1, 4, 4), (2**40,), "kernel_size"),
        ("max", (1, 1, 4, 4), ((2, 2, 2),), "kernel_size"),
        ("max", (1, 1, 4, 4), (2, 0), "stride"),
        ("max", (1, 1, 4, 4), (2, 1, -1), "padding"),
        ("max", (1, 1, 4, 4), (2, 1, 2), "half the kernel"),
        ("max", (1, 1, 4, 4), (2, 1, 0, 0), "dilation"),
        ("max", (1, 1, 4, 4), (5,), "large enough"),
        ("avg", (1, 1, 4, 4), (2, 2, 0, False, True, 0), "divisor"),
        ("adaptive_avg", (4, 4), (2,), "3-D or 4-D"),
        ("adaptive_avg", (1, 1, 4, 4), (-1,), "output_size"),
        ("adaptive_avg", (1, 1, 0, 4), (2,), "non-empty"),
        ("adaptive_max", (4, 4), (2,), "3-D or 4-D"),
        ("adaptive_max", (1, 1, 4, 4), (-1,), "output_size"),
        ("adaptive_max", (1, 1, 0, 4), (2,), "non-empty"),
    ],
)
def test_bad_arguments(kind, shape, arguments, message):
    compare_error(lambda fw: pool(fw, kind, 2)(fw.zeros(shape), *arguments), message)


def test_a_window_of_only_padding_is_refused():
    with pytest.raises(RuntimeError, match="large enough"):
        F.max_pool1d(plait.zeros(1, 1, 2), 2, padding=1, dilation=3)
