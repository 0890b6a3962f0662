"""Physical formats: the memory is as specified, and no result depends on it."""

import itertools

import numpy as np
import pytest
import torch

import plait
from oracle import ALL_DTYPES, assert_same, compare, random_array
from plait.nn import functional as F

pytestmark = pytest.mark.on_devices

FORMATS = ["ND", "NCHW", "NHWC", "NC1HWC0"]
SHAPES = [(), (5,), (17, 3), (33, 2, 3), (2, 20, 2, 3), (1, 16, 1, 1), (2, 0, 3, 3), (0, 3, 2, 2)]


def cast(fw, x, name):
    return plait.format_cast(x, name) if fw is plait else x.clone()


def physical(array, name):
    if name == "NHWC" and array.ndim > 2:
        return np.moveaxis(array, 1, -1)
    if name != "NC1HWC0":
        return array
    n, c, h, w = array.shape if array.ndim == 4 else (1, *array.shape, 1, 1, 1)[:4]
    padded = np.pad(array.reshape(n, c, h, w), [(0, 0), (0, -c % 16), (0, 0), (0, 0)])
    return np.moveaxis(padded.reshape(n, padded.shape[1] // 16, 16, h, w), 2, -1)


def assert_stored(tensor, array, name):
    assert tensor.format == name
    np.testing.assert_array_equal(
        plait.packed_storage(tensor).numpy(), physical(array, name), strict=True
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, repeat=2)))
def test_casts_keep_values_and_move_memory(shape, first, second):
    array = random_array(shape)
    y = plait.tensor(array).format_cast(first).format_cast(second)
    assert_stored(y, array, second)
    assert_same(y, torch.tensor(array))
    assert_stored(y, array, second)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("name", FORMATS)
def test_every_dtype(dtype, name):
    compare(
        lambda fw, x: cast(fw, x.to(getattr(fw, dtype)), name), random_array((2, 18, 3, 2), dtype)
    )


def test_the_specified_element():
    x = plait.arange(240.0).view(2, 20, 2, 3)
    memory = plait.packed_storage(plait.format_cast(x, "NC1HWC0"))
    assert memory.shape == (2, 2, 2, 3, 16)
    assert memory.numel() == 384
    assert memory.flatten()[369] == x[1, 17, 1, 2]


def test_codes():
    x = plait.ones(1, 2, 3, 4)
    assert [plait.format_cast(x, code).format for code in (2, 0, 1, 3)] == FORMATS
    blocked = plait.format_cast(x, 3)
    assert plait.format_cast(blocked, -1) is blocked
    assert plait.format_cast(blocked, "NC1HWC0") is blocked


def test_tensors_that_were_not_cast():
    x = plait.randn(2, 3, 4, 5)
    assert_stored(x, x.numpy(), "ND")
    assert_stored(x.contiguous(memory_format=plait.channels_last), x.numpy(), "NHWC")
    assert F.conv2d(x, plait.ones(4, 3, 1, 1)).format == "NHWC"


@pytest.mark.parametrize(
    ("shape", "name", "match"),
    [((2,), "NCDHW", "NCDHW"), ((2,), 4, "4"), ((2,), -2, "-2"), ((1,) * 5, 3, "4 dimensions")],
)
def test_bad_formats(shape, name, match):
    with pytest.raises(ValueError, match=match):
        plait.format_cast(plait.ones(shape), name)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS[1:], repeat=2)))
def test_mixed_formats_in_place_and_gradients(first, second):
    def program(fw, a, b):
        a, b = cast(fw, a, first), cast(fw, b, second)
        c = (a * b).exp() + a.sum(1, keepdim=True)
        b = b.clone().mul_(a)
        b.view(2, -1)[:, 3:40] *= 2
        b[1].add_(a[0])
        return c, b, b.flatten().cos(), a < b, fw.cat([a, b], 1), a.softmax(1)

    compare(program, *(random_array((2, 20, 2, 3), "float64", seed) for seed in (1, 2)), order=2)


@pytest.mark.parametrize("name", FORMATS)
def test_writes_keep_the_format_and_are_never_lost(name):
    array = random_array((2, 20, 2, 3))
    x = plait.format_cast(plait.tensor(array), name)
    flat = x.view(-1)
    shared = None
    for _ in range(2):
        for y, row in ((x, flat), (array, array.reshape(-1))):
            y += 1
            row[5:100:7] *= 3
            y *= y
            y[1, 3:18] = 0.5
        assert_stored(x, array, name)
        if shared is not None:
            np.testing.assert_array_equal(shared.tolist(), array)
        shared = x.numpy() if x.is_cpu else plait.from_dlpack(x)
        shared[0, 19, 1] = array[0, 19, 1] = -4
        assert_stored(x + x, array + array, "NC1HWC0" if name == "NC1HWC0" else (x + x).format)


def test_pointwise_ops_run_on_blocked_memory():
    array = random_array((4, 20, 32, 32))
    x = plait.format_cast(plait.tensor(array), "NC1HWC0")
    before = plait.cpu.memory_stats()["allocated_bytes"]
    plait.cpu.reset_peak_memory_stats()
    x.mul_(x).add_(plait.tensor(1.0)).reciprocal_()
    assert plait.cpu.memory_stats()["peak_allocated_bytes"] - before < array.nbytes / 10
    expected = 1 / (array * array + 1)
    assert_stored(x, expected, "NC1HWC0")
    assert_stored(x < 0.5, expected < 0.5, "NC1HWC0")


@pytest.mark.host_only
def test_convolution_runs_on_blocked_memory_with_avx512():
    x, weight = plait.format_cast(plait.ones(4, 32, 64, 64), "NC1HWC0"), plait.ones(16, 32, 1, 1)
    before = plait.cpu.memory_stats()["allocated_bytes"]
    plait.cpu.reset_peak_memory_stats()
    y = plait.conv2d(x, weight, stride=4)
    was_converted = plait.cpu.memory_stats()["peak_allocated_bytes"] - before > x.nbytes / 2
    assert was_converted == (plait.cpu.capability() != "AVX512")
    assert y.format == "NC1HWC0" and y.unique().tolist() == [32]


def test_padding_is_no_division_by_zero():
    x = plait.format_cast(plait.tensor([4, 6, 9]), "NC1HWC0")
    assert (x // x).tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
@pytest.mark.parametrize(
    ("op", "image", "weight", "options"),
    [
        ("conv2d", (1, 3, 3, 3), (5, 3, 2, 2), {}),
        ("conv2d", (1, 17, 2, 2), (18, 17, 1, 1), {}),
        ("conv2d", (2, 20, 9, 8), (33, 20, 3, 3), {"padding": 1, "stride": 2}),
        ("conv2d", (2, 32, 6, 6), (32, 1, 3, 3), {"groups": 32}),
        ("conv_transpose2d", (1, 3, 2, 2), (3, 3, 2, 2), {"stride": 2}),
        ("conv_transpose2d", (2, 20, 5, 4), (20, 20, 3, 3), {}),
    ],
)
def test_convolution_keeps_blocks(dtype, op, image, weight, options):
    def convolve(fw, x, w, b):
        y = getattr(fw, op)(cast(fw, x, "NC1HWC0"), w, b, **options)
        if fw is plait:
            plain = getattr(fw, op)(x, w, b, **options).detach().float().numpy()
            assert_stored(y.float(), plain, "NC1HWC0")
        return y

    # Small integers, whose sums are exact in any order.
    arrays = [np.float64(random_array(s, "int64") % 3 - 1) for s in (image, weight, weight[:1])]
    compare(convolve, *arrays, dtype=dtype, order=0 if dtype == "bfloat16" else 1, tolerance=1e-4)


def test_meta():
    x = plait.format_cast(plait.empty(2, 20, 2, 3, device="meta"), "NC1HWC0")
    assert (x + x).format == "NC1HWC0"
    assert plait.packed_storage(x).shape == (2, 2, 2, 3, 16)
