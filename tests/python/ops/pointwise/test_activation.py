import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
import plait.nn.functional as F
from layouts import LAYOUTS, in_layout
from oracle import FLOAT_DTYPES, compare, compare_error, random_array

both = pytest.mark.parametrize("name", ["softmax", "log_softmax"])


@both
@settings(max_examples=120, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([1, 2, 3, 16, 19]), min_size=1, max_size=4),
    st.data(),
    st.sampled_from(LAYOUTS),
    st.integers(1, 2),
)
def test_softmax_along_any_dimension(name, shape, data, layout, order):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    compare(
        lambda fw, x: getattr(in_layout(fw, x, layout), name)(dim),
        random_array(shape, "float64"),
        order=order,
    )


@both
@pytest.mark.parametrize("layout", ["row_major", "packed"])
@pytest.mark.parametrize(
    "shape",
    [(1, 2, 130, 131), (5, 3, 48, 47), (3, 4, 64, 33), (3, 21, 30, 31), (70, 1001), (2, 500, 3)],
)
def test_large_float32_softmax(name, layout, shape):
    compare(
        lambda fw, x: getattr(fw, name)(in_layout(fw, x, layout), 1),
        3 * random_array(shape),
        order=1,
    )


@both
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_softmax_dtypes(name, dtype):
    def run(fw, x):
        return getattr(fw.nn.functional, name)(x, -1, dtype=getattr(fw, dtype))

    compare(run, random_array((4, 5), "int64"))
    compare(run, random_array((4, 20)), dtype=dtype, order=1)


@both
@pytest.mark.parametrize("length", [3, 40])
def test_softmax_of_extreme_values(name, length):
    x = random_array((7, length))
    x[0, 1], x[1, 1], x[2, 1], x[3], x[4, 0] = np.nan, np.inf, -np.inf, -np.inf, 1e30
    x[5] += 1e4
    compare(lambda fw, x: getattr(x, name)(1), x)


@both
def test_softmax_of_scalars_empty_and_meta(name):
    for shape in [(), (0, 3), (3, 0)]:
        compare(lambda fw, x: getattr(x, name)(-1), random_array(shape), order=1)
    assert getattr(plait.empty(2, 3, device="meta"), name)(0).shape == (2, 3)


@both
@pytest.mark.filterwarnings("ignore:Implicit dimension")
@pytest.mark.parametrize("rank", [1, 2, 3, 4])
def test_softmax_without_a_dimension(name, rank):
    with pytest.warns(UserWarning, match="leaving out dim"):
        compare(lambda fw, x: getattr(fw.nn.functional, name)(x), random_array((3,) * rank))


@both
def test_softmax_of_bad_arguments(name):
    compare_error(lambda fw: getattr(fw.zeros(2, 3), name)(2), name)
    compare_error(lambda fw: getattr(fw.zeros(2, 3).long(), name)(1), "floating-point")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("relu", {}),
        ("leaky_relu", {"negative_slope": 0.2}),
        ("silu", {}),
        ("gelu", {}),
        ("gelu", {"approximate": "tanh"}),
        ("sigmoid", {}),
        ("tanh", {}),
    ],
)
def test_pointwise_activations(name, options):
    compare(lambda fw, x: getattr(fw.nn.functional, name)(x, **options), random_array(9), order=1)


@pytest.mark.parametrize("function", [F.relu, F.leaky_relu, F.silu])
def test_inplace(function):
    x = plait.from_numpy(random_array(9))
    expected = function(x)
    assert not plait.equal(x, expected)
    assert function(x, inplace=True) is x
    assert plait.equal(x, expected)
