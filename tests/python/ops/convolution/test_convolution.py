"""Convolutions and their transposes, against PyTorch."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from oracle import FLOAT_DTYPES, assert_same, compare, compare_error, packed, random_array


def arrays(*shapes, dtype="float64"):
    return [random_array(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@contextlib.contextmanager
def threads(count):
    before = plait.get_num_threads()
    plait.set_num_threads(count)
    try:
        yield
    finally:
        plait.set_num_threads(before)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


LAYOUTS = [
    lambda fw, x: x,
    lambda fw, x: channels_last(x),
    lambda fw, x: fw.stack([x, x], -1).select(-1, 1),
    lambda fw, x: packed(x) if fw is plait else x,
]


@st.composite
def problems(draw, transposed):
    """The name of a function, the shapes of its tensors, and its options."""
    rank = draw(st.integers(1, 3))

    def per_dimension(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride, dilation = per_dimension(1, 3), per_dimension(1, 3), per_dimension(1, 2)
    padding, extra = per_dimension(0, 2), per_dimension(0, 4)
    groups = draw(st.sampled_from([1, 1, 2, 17]))
    inputs, outputs = draw(
        st.tuples(*[st.sampled_from([1, 2, 3, 16][: 2 if groups > 2 else 4])] * 2)
    )
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    if transposed:
        size = [2 * p + 1 + e for p, e in zip(padding, extra, strict=True)]
        limits = map(max, stride, dilation)
        options["output_padding"] = [draw(st.integers(0, limit - 1)) for limit in limits]
        weight = (inputs * groups, outputs, *kernel)
    else:
        least = (d * (k - 1) + 1 - 2 * p for d, k, p in zip(dilation, kernel, padding, strict=True))
        size = [max(n, 1) + e for n, e in zip(least, extra, strict=True)]
        weight = (outputs * groups, inputs, *kernel)
    shapes = [(draw(st.integers(1, 3)), inputs * groups, *size), weight]
    if draw(st.booleans()):
        shapes.append((outputs * groups,))
    return f"conv_transpose{rank}d" if transposed else f"conv{rank}d", shapes, options


def check_exactly(name, shapes, options, dtype, layouts=LAYOUTS[:1] * 2):
    """Compares the result and all gradients on small integers, whose sums are exact."""
    values = [v % 3 - 1 for v in arrays(*shapes, dtype="int64")]

    def run(fw, dtype, layouts):
        leaves = [fw.from_numpy(v).to(getattr(fw, dtype)).requires_grad_() for v in values]
        x, w = (layout(fw, leaf) for layout, leaf in zip(layouts, leaves, strict=False))
        y = getattr(fw, name)(x, w, *leaves[2:], **options)
        grad = fw.from_numpy(random_array(tuple(y.shape), "int64", seed=9) % 3 - 1).to(y.dtype)
        return [y, *fw.autograd.grad([y], leaves, [grad])]

    exact = [t.to(getattr(torch, dtype)) for t in run(torch, "float64", LAYOUTS[:1] * 2)]
    assert_same(run(plait, dtype, layouts), exact, tolerance=1e-30)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.booleans().flatmap(problems),
    st.sampled_from(["float32", *FLOAT_DTYPES]),
    st.tuples(st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS)),
)
def test_any_geometry_dtype_and_layout(problem, dtype, layouts):
    check_exactly(*problem, dtype, layouts)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.booleans().flatmap(problems))
def test_second_derivatives(problem):
    name, shapes, options = problem
    compare(lambda fw, *args: getattr(fw, name)(*args, **options), *arrays(*shapes), order=2)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv2d", [(4, 1, 28, 28), (32, 1, 3, 3), (32,)], {"padding": 1}),
        ("conv2d", [(2, 3, 45, 51), (24, 3, 7, 7), (24,)], {"stride": 2, "padding": 3}),
        ("conv2d", [(6, 32, 14, 15), (48, 32, 3, 3), (48,)], {"padding": 1}),
        ("conv2d", [(3, 20, 23, 21), (36, 10, 3, 2)], {"groups": 2, "dilation": (2, 3)}),
        ("conv2d", [(2, 32, 24, 24), (32, 1, 3, 3), (32,)], {"groups": 32, "padding": 1}),
        ("conv2d", [(2, 16, 40, 40), (2, 16, 1, 1), (2,)], {}),
        ("conv2d", [(2, 32, 17, 17), (64, 32, 1, 1)], {"stride": 2}),
        ("conv1d", [(2, 8, 700), (12, 8, 6), (12,)], {"padding": "same"}),
        ("conv3d", [(1, 6, 10, 11, 12), (18, 6, 3, 3, 3), (18,)], {"padding": 1}),
        ("conv_transpose2d", [(2, 32, 24, 24), (32, 16, 2, 2), (16,)], {"stride": 2}),
        ("conv_transpose3d", [(1, 32, 6, 9, 20), (32, 2, 3, 3, 3), (2,)], {"stride": 2}),
        ("conv1d", [(2, 16, 2500), (1, 16, 7), (1,)], {"padding": 3}),
        ("conv_transpose2d", [(2, 8, 24, 24), (8, 5, 3, 3), (5,)], {"padding": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_layers_of_realistic_size(name, shapes, options, layout, dtype):
    check_exactly(name, shapes, options, dtype, [layout, layout])


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(1, 16, 230, 150), (16, 16, 3, 3), (16,)], {"padding": 1}),
        ([(50, 3, 33, 30), (32, 3, 7, 7), (32,)], {"padding": 3, "stride": 2}),
        ([(45, 11, 13, 17), (64, 11, 2, 4)], {"padding": "same"}),
        ([(20, 8, 59, 62), (48, 8, 3, 3), (48,)], {"padding": (2, 0), "stride": (2, 3)}),
        ([(3, 7, 2001), (53, 7, 3), (53,)], {"padding": 300, "dilation": 250}),
        ([(2, 5, 50, 47), (3, 5, 3, 2), (3,)], {"padding": (7, 4), "dilation": (3, 2)}),
        ([(2, 1, 19, 24, 25), (21, 1, 3, 3, 3), (21,)], {"padding": 1, "stride": (2, 1, 1)}),
        ([(1, 3, 12, 40, 41), (9, 3, 2, 3, 2)], {"padding": 2, "stride": (1, 2, 2), "dilation": 2}),
        ([(3, 37, 41, 40), (3, 37, 5, 4), (3,)], {"padding": (1, 7), "dilation": (1, 2)}),
        ([(6, 19, 29, 28), (100, 19, 1, 1), (100,)], {}),
    ],
)
def test_few_channels_at_many_positions(shapes, options):
    """Their weight gradient has a kernel of its own, whose shares many threads cut up."""
    for count in (1, 7):
        with threads(count):
            check_exactly(f"conv{len(shapes[0]) - 2}d", shapes, options, "float32")


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("layout", LAYOUTS[:2])
@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv3d", [(2, 2, 9, 23, 29), (2, 2, 3, 3, 3), (2,)], {"padding": 1}),
        ("conv3d", [(1, 3, 12, 30, 31), (1, 3, 2, 1, 4)], {"dilation": (3, 1, 2)}),
        ("conv2d", [(2, 1, 70, 61), (1, 1, 11, 11)], {"padding": (5, 0)}),
        ("conv2d", [(2, 4, 50, 47), (4, 4, 4, 2), (4,)], {"padding": "same"}),
        ("conv2d", [(2, 1, 50, 47), (4, 1, 3, 3), (4,)], {"padding": 4}),
        ("conv2d", [(1, 3, 5, 3100), (2, 3, 3, 3)], {"padding": 1}),
        ("conv1d", [(2, 2, 5001), (3, 2, 9), (3,)], {"padding": 20, "dilation": 5}),
        ("conv_transpose2d", [(2, 3, 50, 47), (3, 2, 3, 3), (2,)], {"padding": (0, 3)}),
        ("conv_transpose1d", [(2, 3, 3000), (3, 4, 7)], {"dilation": 3, "output_padding": 2}),
    ],
)
def test_very_few_channels_on_both_sides(name, shapes, options, layout):
    check_exactly(name, shapes, options, "float32", [layout, layout])


def long_row_problems(count):
    """Depthwise layers, and others with a small weight, which have kernels of their own."""
    rng = np.random.default_rng(0)
    for index in range(count):
        rank = int(rng.integers(1, 4))
        kernel = rng.choice([1, 2, 3, 3, 5, 7], rank).clip(max=[3, 3, 7][-rank:]).tolist()
        stride, dilation = rng.choice([1, 1, 1, 2, 3], (2, rank)).tolist()
        size = rng.integers([7, 7, 19], [9, 12, 40] if index % 2 else [9, 12, 150])[-rank:].tolist()
        size[-1] *= 30 if rank == 1 else 1
        channels, filters = rng.choice([2, 3, 4, 9, 16, 32, 35, 67], 2).tolist()
        groups = channels if index % 2 else 1
        weight = (channels, 1) if index % 2 else (filters, channels)
        shapes = [(3, channels, *size), (*weight, *kernel), weight[:1]][: 2 + index // 2 % 2]
        padding = rng.integers(0, 5, rank).tolist()
        options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
        yield f"conv{rank}d", shapes, options


@pytest.mark.parametrize("problem", list(long_row_problems(60)))
@pytest.mark.parametrize("layout", LAYOUTS[:2])
def test_long_rows_and_depthwise_layers(problem, layout):
    check_exactly(*problem, "float32", [layout, layout])


@pytest.mark.parametrize(
    ("shapes", "options"),
    [
        ([(3, 34, 13, 11), (96, 34, 3, 3), (96,)], {"padding": 1, "stride": 2}),
        ([(2, 150, 29, 31), (64, 150, 3, 2)], {"stride": (1, 2), "dilation": (2, 3)}),
        ([(1, 300, 9, 8), (259, 300, 1, 1), (259,)], {"stride": 2}),
        ([(2, 16, 7, 9), (64, 16, 1, 1), (64,)], {"padding": (1, 0)}),
        ([(2, 17, 25, 23), (288, 17, 1, 1)], {}),
        ([(2, 18, 501), (64, 18, 4)], {"padding": 9, "dilation": 5}),
        ([(2, 16, 5, 7, 6), (64, 16, 2, 3, 2), (64,)], {"padding": (1, 0, 2), "stride": (2, 1, 3)}),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layers_that_are_one_product_of_windows(shapes, options, dtype):
    for layout in LAYOUTS[:2]:
        check_exactly(f"conv{len(shapes[0]) - 2}d", shapes, options, dtype, [layout, layout])


OWN_KERNELS = [
    ("conv2d", [(4, 21, 33, 35), (53, 21, 1, 1)], {}),
    ("conv1d", [(2, 19, 3001), (40, 19, 3)], {"padding": 7, "dilation": 7}),
    ("conv2d", [(3, 18, 31, 125), (24, 18, 3, 3)], {"padding": 1, "stride": 2}),
    ("conv2d", [(3, 32, 41, 43), (3, 32, 5, 5)], {"padding": 2}),
    ("conv2d", [(3, 37, 29, 27), (37, 1, 5, 5)], {"padding": 2, "groups": 37}),
    ("conv2d", [(3, 40, 45, 51), (40, 1, 3, 3)], {"padding": 1, "stride": 2, "groups": 40}),
    ("conv1d", [(2, 20, 2500), (20, 1, 7)], {"padding": 3, "groups": 20}),
    ("conv2d", [(2, 3, 120, 101), (3, 1, 3, 4)], {"padding": 1, "groups": 3}),
    ("conv2d", [(3, 2, 67, 83), (3, 2, 3, 3)], {"padding": 1}),
]


def three_passes(fw, name, x, weight, options):
    x, weight = (fw.from_numpy(a).requires_grad_() for a in (x, weight))
    y = getattr(fw, name)(x, weight, **options)
    grad = fw.from_numpy(random_array(tuple(y.shape), "float32", seed=9)).to(y.dtype)
    return [t.detach().numpy() for t in (y, *fw.autograd.grad(y, (x, weight), grad))]


@pytest.mark.parametrize(("name", "shapes", "options"), OWN_KERNELS)
def test_non_finite_values_reach_only_their_windows(name, shapes, options):
    x, weight = arrays(*shapes, dtype="float32")
    x[0, 0].flat[0], x[1, 1].flat[-1], x[-1, -1].flat[-1] = np.nan, np.inf, -np.inf
    exact = three_passes(torch, name, np.float64(x), np.float64(weight), options)
    for ours, right in zip(three_passes(plait, name, x, weight, options), exact, strict=True):
        largest = abs(right[np.isfinite(right)]).max()
        np.testing.assert_allclose(ours, right, rtol=0, atol=2e-6 * largest)


@pytest.mark.parametrize(("name", "shapes", "options"), OWN_KERNELS)
def test_own_kernels_do_not_depend_on_the_thread_count(name, shapes, options):
    runs = []
    for count in (1, 5):
        with threads(count):
            runs.append(three_passes(plait, name, *arrays(*shapes, dtype="float32"), options))
    is_own = "groups" in options or plait.cpu.capability() != "SCALAR"
    assert all(map(np.array_equal, *runs)) or not is_own


@pytest.mark.parametrize(("name", "shapes", "options"), OWN_KERNELS)
def test_epilogues_see_each_element_once(name, shapes, options):
    def run(x, weight, totals):
        y = getattr(plait, name)(x, weight, **options)
        back = getattr(plait, name.replace("conv", "conv_transpose"))(y.relu(), weight, **options)
        return totals.add_(back.relu())

    x, weight = map(plait.from_numpy, arrays(*shapes, dtype="float32"))
    totals = channels_last(plait.ones_like(x))
    expected, compiled = totals.clone(), plait.compile(run, fullgraph=True)
    for _ in range(3):
        assert compiled(x, weight, totals).equal(run(x, weight, expected))


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv2d", [(2, 3, 6, 7), (4, 3, 2, 4)], {"padding": "same", "dilation": (3, 1)}),
        ("conv2d", [(2, 3, 6, 7), (4, 3, 3, 3)], {"padding": "valid", "stride": [2]}),
        ("conv2d", [(3, 6, 7), (4, 3, 3, 3), (4,)], {}),
        ("conv2d", [(0, 3, 6, 7), (4, 3, 3, 3), (4,)], {}),
        ("conv1d", [(2, 3, 4), (4, 3, 2), (4,)], {"padding": 9}),
        ("conv1d", [(2, 3, 4), (4, 3, 2), (4,)], {"stride": 2**20}),
        ("conv_transpose2d", [(3, 4, 5), (3, 2, 3, 3), (2,)], {"stride": 2}),
        ("conv_transpose1d", [(0, 3, 4), (3, 2, 3), (2,)], {}),
    ],
)
def test_special_forms(name, shapes, options, dtype):
    check_exactly(name, shapes, options, dtype)


def test_steps_beyond_32_bits():
    x, w = plait.ones(1, 1, 2), plait.ones(1, 1, 1)
    assert plait.conv1d(x, w, stride=2**40, padding=2**40).tolist() == [[[0, 1, 0]]]


def test_no_input_channels_give_the_bias():
    weight, bias = plait.ones(2, 0, 1, requires_grad=True), plait.ones(2, requires_grad=True)
    y = plait.conv1d(plait.ones(1, 0, 3), weight, bias)
    y.sum().backward()
    assert (y.tolist(), bias.grad.tolist()) == ([[[1, 1, 1]] * 2], [3, 3])


def test_integers():
    values = arrays((2, 4, 6, 7), (6, 2, 3, 3), (6,), dtype="int64")
    compare(lambda fw, *args: fw.conv2d(*args, padding=1, groups=2), *values)


@pytest.mark.parametrize("frozen", [0, 1, 2])
def test_some_gradients_only(frozen):
    def convolve(fw, *args):
        return fw.conv2d(*(t.detach() if i == frozen else t for i, t in enumerate(args)))

    compare(convolve, *arrays((2, 3, 5, 5), (4, 3, 3, 3), (4,)), order=2)


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("layout_x", LAYOUTS[:2])
@pytest.mark.parametrize("layout_w", LAYOUTS[:2])
def test_strides_are_pytorchs(name, layout_x, layout_w):
    def strides(fw):
        weight = layout_w(fw, fw.ones(4, 4, 3, 3)).requires_grad_()
        y = getattr(fw, name)(layout_x(fw, fw.ones(2, 4, 6, 6)), weight, fw.ones(4))
        return y.stride(), weight, fw.autograd.grad(y.sum(), [weight])[0]

    ours, weight, grad = strides(plait)
    assert ours == strides(torch)[0]
    assert grad.stride() == weight.stride()


def test_result_can_be_viewed_flat():
    compare(
        lambda fw, x, w: fw.conv2d(x, w).view(2, -1), *arrays((2, 3, 5, 5), (4, 3, 3, 3)), order=1
    )


def test_float64_does_not_depend_on_the_thread_count():
    def results(count):
        values = arrays((5, 16, 30, 30), (24, 16, 3, 3))
        x, w = (plait.from_numpy(v).requires_grad_() for v in values)
        with threads(count):
            y = plait.conv2d(x, w)
            return [t.detach().numpy() for t in (y, *plait.autograd.grad((y * y).sum(), [x, w]))]

    for one, three in zip(results(1), results(3), strict=True):
        np.testing.assert_array_equal(one, three)


def test_meta():
    x, w = plait.empty(2, 3, 9, 9, device="meta"), plait.empty(4, 3, 3, 3, device="meta")
    y = plait.conv2d(x, w, stride=2)
    assert (tuple(y.shape), y.device.type) == ((2, 4, 4, 4), "meta")
    assert plait.conv_transpose2d(y, w, stride=2).shape == x.shape


def test_bfloat16_on_a_processor_without_it():
    script = (
        "import plait; x = plait.ones(2, 8, 30, 30).bfloat16();"
        "print(plait.conv2d(x, x[:, :, :3, :3]).amax().item(), (x @ x).amax().item())"
    )
    environment = {**os.environ, "DNNL_MAX_CPU_ISA": "AVX2"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == ["72.0", "30.0"]


@pytest.mark.parametrize(
    ("name", "shapes", "options", "match"),
    [
        ("conv2d", [(5, 5), (1, 1, 3, 3)], {}, r"conv2d: expected a 3-D \(unbatched\) or 4-D"),
        ("conv2d", [(1, 1, 5, 5), (1, 1, 3)], {}, "4-D weight"),
        ("conv2d", [(1, 2, 5, 5), (4, 3, 3, 3)], {}, "input with 3 channels"),
        ("conv2d", [(1, 4, 5, 5), (3, 2, 3, 3)], {"groups": 2}, "multiple of groups=2"),
        ("conv2d", [(1, 1, 5, 5), (0, 1, 3, 3)], {}, "positive multiple"),
        ("conv2d", [(1, 1, 5, 5), (1, 1, 3, 3)], {"groups": 0}, "groups of at least 1"),
        ("conv2d", [(1, 1, 5, 5), (2, 1, 3, 3), (3,)], {}, r"bias of shape \[2\]"),
        ("conv2d", [(1, 1, 2, 5), (1, 1, 3, 3)], {}, "no larger than the padded input"),
        ("conv2d", [(1, 1, 5, 5), (1, 1, 0, 3)], {}, "not empty"),
        ("conv2d", [(1, 1, 0, 5), (1, 1, 1, 1)], {"padding": 1}, "positive spatial sizes"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"stride": 0}, "stride of at least 1"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"padding": -1}, "padding of at least 0"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"dilation": 0}, "dilation of at least 1"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"padding": 2**62}, "padding"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"padding": "full"}, "'full'"),
        ("conv1d", [(1, 1, 5), (1, 1, 3)], {"padding": "same", "stride": 2}, "stride 1"),
        ("conv3d", [(1, 1, 5, 5, 5), (1, 1, 3, 3, 3)], {"stride": (1, 1)}, "list of 3"),
        ("conv_transpose1d", [(1, 2, 5), (3, 1, 3)], {}, "input with 3 channels"),
        ("conv_transpose1d", [(1, 1, 5), (1, 1, 3)], {"output_padding": 1}, "output_padding"),
        ("conv_transpose1d", [(1, 1, 2), (1, 1, 3)], {"padding": 4}, "positive spatial sizes"),
    ],
)
def test_errors(name, shapes, options, match):
    compare_error(lambda fw: getattr(fw, name)(*map(fw.ones, shapes), **options), match)


def test_mixed_dtypes_are_refused():
    compare_error(
        lambda fw: fw.conv1d(fw.ones(1, 1, 5), fw.ones(1, 1, 3).double()), "float32 and float64"
    )


@pytest.mark.parametrize("channels", [1, 3, 7, 17, 33])
@pytest.mark.parametrize("kernel", [1, 2, 3])
@pytest.mark.parametrize("transposes", [False, True])
def test_nan_stays_within_its_windows_in_bfloat16(channels, kernel, transposes):
    def found(fw, dtype, filters, width, stride):
        x = fw.ones(1, channels, 9, width, dtype=dtype)
        x[0, 0, 4, 2] = np.nan
        weight = fw.ones(filters, channels, kernel, kernel, dtype=dtype)
        if transposes:
            return fw.conv_transpose2d(x, weight.transpose(0, 1), None, stride).isnan().tolist()
        return fw.conv2d(x, weight, None, stride).isnan().tolist()

    for case in [(2, 4, 1), (32, 41, 1), (64, 40, 2)]:
        assert found(plait, plait.bfloat16, *case) == found(torch, torch.float64, *case)
