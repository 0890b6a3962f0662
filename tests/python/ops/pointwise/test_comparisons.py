"""The six comparisons, in every form, dtype and memory format. NumPy is the oracle."""

import itertools
import math
import operator

import numpy as np
import pytest

import plait
from oracle import ALL_DTYPES, FLOAT_DTYPES, random_array, to_numpy

pytestmark = pytest.mark.on_devices

NAMES = ["lt", "le", "gt", "ge", "eq", "ne"]
FORMATS = ["NCHW", "ND", "NHWC", "NC1HWC0"]
SHAPES = [
    (5,),
    (5, 3),
    (16, 640, 640),
    (32, 3, 3, 3),
    (128, 116, 14, 14),
    (128, 3, 224, 224),
    (16, 3, 1111, 1212),
]
each_comparison = pytest.mark.parametrize("name", NAMES)


def tensor(values, dtype):
    return plait.tensor(values, dtype=getattr(plait, dtype))


def assert_forms(name, x, y, expected):
    """Checks the function, the operator, the method, `out=` and the in-place method."""
    out = plait.empty(0, dtype=plait.bool)
    assert getattr(plait, name)(x, y, out=out) is out
    for result in (
        getattr(plait, name)(x, y),
        getattr(operator, name)(x, y),
        getattr(x, name)(y),
        out,
    ):
        assert result.dtype is plait.bool
        np.testing.assert_array_equal(result.numpy(), expected, strict=True)
    target = x.expand(expected.shape).clone()
    assert getattr(target, name + "_")(y) is target
    assert target.dtype is x.dtype
    np.testing.assert_array_equal(to_numpy(target), expected)


@each_comparison
@pytest.mark.parametrize("first", ALL_DTYPES)
def test_every_form_broadcasts_and_promotes(name, first):
    # Halves of small numbers are exact in every floating-point dtype.
    x = tensor(np.round(random_array((9, 1, 67), first) * 2) / 2, first)
    for second in ALL_DTYPES:
        y = tensor(np.round(random_array((5, 67), second, 1) * 2) / 2, second)
        assert_forms(name, x, y, getattr(operator, name)(to_numpy(x), to_numpy(y)))
    for number in True, 1, 0.5:
        expected = getattr(operator, name)(to_numpy(x), number)
        assert_forms(name, x, number, expected)
        assert_forms(name, x, plait.tensor(number), expected)
        reflected = getattr(operator, name)(number, x).numpy()
        np.testing.assert_array_equal(reflected, getattr(operator, name)(number, to_numpy(x)))


def test_float16_against_float32_compares_in_float32():
    assert (tensor([1.0], "float16") < tensor([1.0002], "float32")).tolist() == [True]


@each_comparison
def test_bools(name):
    x, y = np.array([False, False, True, True]), np.array([False, True, False, True])
    for other in True, False, y:
        expected = getattr(operator, name)(x.astype(int), other)
        assert_forms(name, plait.tensor(x), plait.tensor(y) if other is y else other, expected)


@each_comparison
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize("repeats", [1, 500])
def test_nan_is_unordered(name, dtype, repeats):
    x = tensor([math.nan, 1, math.nan, math.inf] * repeats, dtype)
    y = tensor([1, math.nan, math.nan, math.nan] * repeats, dtype)
    for other in y, math.nan:
        assert_forms(name, x, other, np.full(4 * repeats, name == "ne"))


@each_comparison
@pytest.mark.parametrize(
    ("dtype", "near"), [("float16", 1.0002), ("bfloat16", 1.002), ("float32", 1 + 1e-9)]
)
def test_a_float_scalar_is_rounded_to_the_tensor(name, dtype, near):
    for other in near, tensor(near, "float64"):
        assert_forms(name, tensor([1.0], dtype), other, np.array([getattr(operator, name)(1, 1)]))


@each_comparison
@pytest.mark.parametrize(
    ("dtype", "value", "number"),
    [
        ("uint8", 200, 300),
        ("uint8", 0, 256),
        ("uint8", 255, -1),
        ("int8", -128, 128),
        ("int32", 0, 2**32),
        ("int64", 2**62, 2**62 + 1),
    ],
)
def test_integers_compare_exactly(name, dtype, value, number):
    for other, count in itertools.product([number, plait.tensor(number)], [1, 5000]):
        expected = np.full(count, getattr(operator, name)(value, number))
        assert_forms(name, tensor([value] * count, dtype), other, expected)


def test_in_place_keeps_its_dtype():
    x = plait.tensor([1.0, 2.0, 3.0]).lt_(2)
    assert (x.dtype, x.tolist()) == (plait.float32, [1, 0, 0])


@each_comparison
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("start", [(3, 3, 3), (256, 116, 1, 1)])
@pytest.mark.parametrize("shape", [(5, 3), (128, 116, 14, 14)])
def test_out_is_resized(name, dtype, start, shape):
    x = tiled(shape, dtype, 0)
    out = plait.ones(start, dtype=plait.bool)
    with pytest.warns(UserWarning, match="resized"):
        assert getattr(plait, name)(plait.from_numpy(x), 1, out=out) is out
    assert np.array_equal(out.numpy(), tile(getattr(operator, name)(period(0), 1), shape))


@each_comparison
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_out_may_be_strided_and_of_any_dtype(name, dtype):
    x = random_array((70, 33), "int8")
    whole = plait.zeros(33, 140, dtype=getattr(plait, dtype))
    getattr(plait, name)(plait.from_numpy(x), 1, out=whole[:, ::2].t())
    np.testing.assert_array_equal(to_numpy(whole)[:, ::2].T, getattr(operator, name)(x, 1))
    assert not to_numpy(whole)[:, 1::2].any()


@each_comparison
def test_a_bad_out_is_refused_and_unchanged(name):
    function, x = getattr(plait, name), plait.full((3,), 7.0)
    with pytest.raises(RuntimeError, match="more than one element"):
        function(x, x, out=x[:1].expand(3))
    with pytest.raises(RuntimeError, match="would need resizing"):
        function(x, plait.ones(2, 3), out=x)
    assert x.tolist() == [7, 7, 7]


@each_comparison
@pytest.mark.host_only
def test_a_0d_cpu_tensor_joins_any_device(name):
    x, number = plait.ones(2, 3, device="meta"), plait.tensor(1.0)
    function = getattr(plait, name)
    for result in function(x, number), function(number, x), getattr(x, name + "_")(number):
        assert (result.device.type, result.shape) == ("meta", (2, 3))


@each_comparison
@pytest.mark.host_only
def test_other_mixes_of_devices_name_both(name):
    function = getattr(plait, name)
    cpu, meta, meta_number = (
        plait.ones(3),
        plait.ones(3, device="meta"),
        plait.ones((), device="meta"),
    )
    for call in (
        lambda: function(cpu, meta),
        lambda: function(meta, cpu[:1]),
        lambda: function(cpu, meta_number),
        lambda: function(cpu, cpu, out=meta),
        lambda: function(meta, meta, out=cpu),
        lambda: getattr(cpu, name + "_")(meta),
        lambda: getattr(cpu[0], name + "_")(meta_number),
    ):
        with pytest.raises(RuntimeError, match=r"cpu.*meta|meta.*cpu"):
            call()


def period(seed):
    """Small whole numbers, so that ties are common. No size of a shape shares its prime length."""
    return np.random.default_rng(seed).integers(-2, 3, 10007)


def tile(values, shape):
    count = math.prod(shape)
    return np.tile(values, count // len(values) + 1)[:count].reshape(shape)


def tiled(shape, dtype, seed):
    return tile(period(seed).astype(dtype), shape)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_shapes_in_each_format(shape, dtype):
    x, y = (plait.from_numpy(tiled(shape, dtype, seed)) for seed in (0, 1))
    # The large shapes take the comparisons in turn, and leave out NCHW, which is laid out as ND is.
    turns, large = itertools.cycle(NAMES), x.numel() > 10**6
    for layout in FORMATS[large:]:
        a, b = plait.format_cast(x, layout), plait.format_cast(y, layout)
        for other, values in (b, period(1)), (1.0, 1):
            for name in [next(turns)] if large else NAMES:
                expected = tile(getattr(operator, name)(period(0), values), shape)
                assert np.array_equal(getattr(plait, name)(a, other).numpy(), expected)
        del a, b, other
