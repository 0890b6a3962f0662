"""Kernels at sizes that reach their vector loops and those loops' ends."""

import numpy as np
import pytest

import plait
from oracle import ALL_DTYPES, compare, random_array


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize(
    ("kernel", "padding", "dilation", "ceil_mode"),
    [(2, 0, 1, False), (3, 1, 1, True), (5, 2, 2, False)],
)
def test_max_pooling_of_wide_rows(dtype, stride, kernel, padding, dilation, ceil_mode):
    x = np.round(random_array((2, 2, 9, 67), dtype))
    x[0, 0, 3, 20], x[1, 1] = np.nan, -np.inf

    def pool(fw, x):
        options = kernel, stride, padding, dilation, ceil_mode
        return fw.nn.functional.max_pool2d(x, *options, return_indices=True)

    compare(pool, x, order=1)


@pytest.mark.parametrize("length", [1, 31, 1000, 200_003])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_long_dot_products(dtype, length):
    a, b = (random_array((length,), dtype, seed) for seed in (0, 1))
    exact = a.astype("float64") @ b
    tolerance = 8 * np.finfo(dtype).eps * np.sqrt(length)
    assert plait.tensor(a).dot(plait.tensor(b)).item() == pytest.approx(exact, abs=tolerance * 8)


@pytest.mark.parametrize("columns", [513, 1000, 1024, 1025, 4099])
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_a_column_broadcast_along_long_rows(dtype, columns):
    def combine(fw, x, column, flag):
        wide = column.expand_as(x)
        results = [x * column, x < column, wide == wide, wide + column, fw.where(flag, x, column)]
        return [*results, x * flag, wide.double(), wide.amax(1), x.clone().fill_(1)]

    shapes = (3, columns), (3, 1)
    arrays = [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    compare(combine, *arrays, np.array([[True], [False], [True]]), dtype=dtype)


@pytest.mark.parametrize("name", ["sum", "prod", "amax", "amin"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_in_any_place_of_a_reduced_row(dtype, name):
    x = 1 + random_array((101, 100), dtype) / 100
    np.fill_diagonal(x, np.nan)
    compare(lambda fw, x: getattr(x, name)(1), x)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_average_pooling_of_wide_windows(dtype):
    def pool(fw, x):
        functional = fw.nn.functional
        return functional.adaptive_avg_pool2d(x, (2, 3)), functional.avg_pool2d(x, (2, 45), 7, 1)

    compare(pool, random_array((2, 2, 5, 107), dtype))


@pytest.mark.parametrize("shape", [(3, 1024), (27, 1040), (70, 2051), (5, 19, 640)])
def test_sums_and_norms_of_long_rows(shape):
    def reduce(fw, x):
        return x.sum(-2), x.sum(0), x.norm(1, 0), x.norm(1, -1), x.norm(2, -1), x.var(-1), x.norm()

    # Small integers, whose sums are exact in any order.
    compare(reduce, random_array(shape, "int64").astype("float32"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "exp2",
        "expm1",
        "log",
        "log1p",
        "log2",
        "log10",
        "sin",
        "cos",
        "tanh",
        "erf",
        "erfc",
        "erfinv",
        "atan2",
        "pow",
    ],
)
def test_a_function_does_not_depend_on_the_elements_beside(name, dtype):
    x = plait.tensor(abs(random_array((500, 2), dtype)) % 1)
    beside_nans = x.clone()
    beside_nans[:, 1] = np.nan
    function, count = getattr(plait, name), 2 if name in ("atan2", "pow") else 1
    results = [function(*[y, y * 3][:count]) for y in (x, beside_nans)]
    assert plait.equal(results[0][:, 0], results[1][:, 0])
    assert results[1][:, 1].isnan().all()


@pytest.mark.parametrize("channels", [3, 16, 37])
def test_bfloat16_images_are_computed_in_float32_and_rounded_once(channels):
    def run(dtype):
        plait.manual_seed(0)
        x = plait.randn(3, channels, 13, 11).contiguous(memory_format=plait.channels_last)
        x = x.bfloat16().to(dtype).requires_grad_()
        for y in plait.nn.BatchNorm2d(channels)(x), plait.nn.functional.max_pool2d(x, 3, 2, 1):
            yield y.bfloat16()
            yield plait.autograd.grad(y, x, plait.randn(y.shape).bfloat16().to(dtype))[0].bfloat16()

    plait.testing.assert_close([*run(plait.bfloat16)], [*run(plait.float32)], rtol=0, atol=0)
