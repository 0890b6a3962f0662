"""Winograd's convolution, against the bound that docs/performance.md states."""

import numpy as np
import pytest
import torch

import plait
from plait.nn import functional as F

BOUND = 1e-5
# Between them they take each way of blocking, and end within a tile, a vector and a panel.
CASES = [
    ((3, 64, 16, 16), (64, 3, 3), 1),
    ((5, 80, 21, 19), (64, 3, 3), (0, 2)),
    ((14, 64, 7, 7), (96, 3, 3), (3, 1)),
    ((2, 16, 71, 88), (16, 3, 3), 1),
    ((3, 45, 23, 30), (29, 3, 3), (2, 0)),
    ((9, 32, 12, 10), (48, 3, 3), (0, 6)),
    ((8, 200, 8, 7), (170, 3, 3), 1),
    ((6, 144, 28, 27), (130, 3, 3), 1),
    ((2, 45, 23, 30), (61, 5, 5), (2, 3)),
    ((2, 29, 4, 31, 32), (45, 3, 3, 3), 1),
    ((3, 40, 5, 11, 8), (32, 2, 3, 3), (2, 0, 1)),
    ((2, 32, 3, 21, 19), (32, 1, 3, 3), (0, 1, 1)),
    ((2, 90, 3, 7, 8), (100, 2, 3, 3), 1),
]


@pytest.fixture
def settings():
    threads = plait.get_num_threads()
    yield plait.backends.cpu
    plait.backends.cpu.allow_winograd = True
    plait.set_num_threads(threads)


def convolve(fw, x, *weight_and_bias, padding):
    return getattr(fw, f"conv{x.ndim - 2}d")(x, *weight_and_bias, padding=padding)


def results(fw, dtype, shape, filters, padding, layout="contiguous_format", rounds=False):
    """`filters` has their number and their sizes."""
    rng = np.random.default_rng(0)

    def draw(*sizes):
        values = fw.from_numpy(rng.standard_normal(sizes, dtype=np.float32))
        return (values.bfloat16() if rounds else values).to(dtype)

    weight = draw(filters[0], shape[1], *filters[1:])
    if layout == "channels_last":
        weight = weight.movedim(1, -1).contiguous().movedim(-1, 1)
    leaves = [x.requires_grad_() for x in (draw(*shape), weight, draw(filters[0]))]
    y = convolve(fw, *leaves, padding=padding)
    return [x.detach().double().numpy() for x in (y, *fw.autograd.grad(y, leaves, draw(*y.shape)))]


def errors(ours, exact):
    return [abs(a - b).max() / abs(b).max() for a, b in zip(ours, exact, strict=True)]


@pytest.mark.parametrize("layout", ["contiguous_format", "channels_last"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_bound_holds_and_the_switch_gives_direct_sums(case, layout, settings):
    exact = results(torch, torch.float64, *case)
    fast = results(plait, plait.float32, *case, layout)
    assert max(errors(fast, exact)) < BOUND
    settings.allow_winograd = False
    direct = results(plait, plait.float32, *case, layout)
    assert not settings.allow_winograd and max(errors(direct, exact)) < 2e-6
    if plait.cpu.capability() != "SCALAR":
        # The weight of a 5x5 layer gets direct sums in any case.
        assert min(errors(fast, direct)[: 3 if case[1][-1] == 3 else 2]) > 0


@pytest.mark.parametrize("case", CASES, ids=str)
def test_bfloat16_is_rounded_once(case):
    ours = results(plait, plait.bfloat16, *case, rounds=True)
    for a, exact in zip(ours, results(torch, torch.float64, *case, rounds=True), strict=True):
        np.testing.assert_allclose(a, exact, rtol=2**-8, atol=BOUND * abs(exact).max())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_change_no_bit(case, settings):
    runs = []
    for threads in (1, 3, 23):
        plait.set_num_threads(threads)
        runs.append(results(plait, plait.float32, *case))
    # The weight of a 5x5 layer gets direct sums, perhaps from oneDNN.
    own = slice(None if case[1][-1] == 3 else 2)
    for run in runs[1:]:
        assert max(errors(run, runs[0])[own]) == 0 or plait.cpu.capability() == "SCALAR"


def test_random_shapes():
    rng = np.random.default_rng(0)
    for _ in range(25):
        shape = rng.integers([1, 12, 3, 3], [9, 150, 30, 30]).tolist()
        case = shape, (int(rng.integers(12, 150)), 3, 3), rng.integers(0, 4, 2).tolist()
        exact = results(torch, torch.float64, *case)
        assert max(errors(results(plait, plait.float32, *case), exact)) < BOUND, case


def test_volumes_and_wide_kernels():
    rng = np.random.default_rng(0)
    cases = [((4, 140, 8, 9), (130, 5, 5), 2), ((1, 16, 6, 12, 15), (32, 5, 5, 5), 2)]
    for _ in range(20):
        depth, side = int(rng.integers(1, 5)), int(rng.choice([3, 5]))
        shape = rng.integers([1, 12, depth, 5, 5], [3, 50, 7, 24, 24]).tolist()
        filters = int(rng.integers(12, 50)), depth, side, side
        cases.append((shape, filters, rng.integers(0, 3, 3).tolist()))
    for case in cases:
        exact = results(torch, torch.float64, *case)
        assert max(errors(results(plait, plait.float32, *case), exact)) < BOUND, case


@pytest.mark.parametrize(
    ("shape", "side"),
    [((2, 24, 50, 141), 3), ((40, 24, 11, 7), 3), ((2, 24, 31, 33), 5), ((2, 24, 3, 15, 30), 3)],
    ids=str,
)
def test_an_epilogue_sees_each_element_once(shape, side):
    def run(x, weight, total):
        return total.add_(convolve(plait, x, weight, padding=side // 2).relu())

    x, weight = plait.randn(shape), plait.randn(40, 24, *[side] * len(shape[2:]))
    total = plait.ones(shape[0], *shape[2:], 40).movedim(-1, 1)
    expected, compiled = total.clone(), plait.compile(run, fullgraph=True)
    for _ in range(3):
        assert compiled(x, weight, total).equal(run(x, weight, expected))


def test_a_large_image_does_not_add_up_errors():
    weight = plait.zeros(16, 16, 3, 3, requires_grad=True)
    y = F.conv2d(plait.full((4, 16, 514, 514), 0.1), weight)
    y.backward(plait.full_like(y, 0.1))
    assert abs(weight.grad.numpy() / (4 * 512 * 512 * 0.01) - 1).max() < BOUND


# One layer for each way of blocking the image and the weight's gradient.
LAYERS = [
    ((2, 32, 39, 42), (32, 3, 3)),
    ((8, 200, 8, 7), (170, 3, 3)),
    ((2, 32, 19, 22), (32, 5, 5)),
    ((2, 32, 4, 15, 14), (32, 3, 3, 3)),
    ((2, 80, 2, 8, 7), (80, 3, 3, 3)),
]


def passes(fw, x, weight, grad, dtype):
    x, weight, grad = (fw.from_numpy(a).to(getattr(fw, dtype)) for a in (x, weight, grad))
    y = convolve(fw, x.requires_grad_(), weight.requires_grad_(), padding=weight.shape[-1] // 2)
    return [t.detach().double().numpy() for t in (y, *fw.autograd.grad(y, (x, weight), grad))]


def operands(shape, filters, rng):
    shapes = shape, (filters[0], shape[1], *filters[1:]), (shape[0], filters[0], *shape[2:])
    return [rng.standard_normal(one, dtype=np.float32) for one in shapes]


def assert_errors_are_local(x, weight, grad, dtype="float32"):
    """Each error is bounded by the values in its own window, as docs/performance.md states."""
    if dtype == "bfloat16":
        x, weight, grad = (
            torch.from_numpy(a).bfloat16().float().numpy() for a in (x, weight, grad)
        )
    pixels = [np.broadcast_to(abs(a).max(1, keepdims=True), a.shape).copy() for a in (x, grad)]
    taps = np.where(weight == 0, 0, abs(weight).max()).astype("float32")
    scales = passes(torch, pixels[0], taps, pixels[1], "float64")
    # A tap's gradient answers to its own channel and filter alone.
    squares = passes(torch, np.float64(x) ** 2, taps, np.float64(grad) ** 2, "float64")[2]
    scales[2] = 500 * np.sqrt(squares)
    exact = passes(torch, x, weight, grad, "float64")
    for ours, right, scale in zip(
        passes(plait, x, weight, grad, dtype), exact, scales, strict=True
    ):
        np.testing.assert_array_equal(ours[~np.isfinite(right)], right[~np.isfinite(right)])
        assert np.isfinite(ours[np.isfinite(right)]).all()
        known = np.isfinite(scale)
        rounding = 2**-8 * abs(right[known]) if dtype == "bfloat16" else 0
        assert (abs(ours[known] - right[known]) <= 1e-6 * scale[known] + rounding).all()


def patch(rng, image):
    starts = [rng.integers(-1, size) for size in image.shape[2:]]
    sizes = rng.choice([1, 2, 3, 5, 20], len(starts))
    spans = (slice(max(a, 0), a + size + 1) for a, size in zip(starts, sizes, strict=True))
    return rng.integers(len(image)), slice(None), *spans


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("factor", [0, 1e-30, 1e-4, 1e5, 1e20, np.inf, np.nan])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_holes_outliers_and_non_finite_values_stay_in_their_windows(layer, factor, dtype):
    rng = np.random.default_rng(0)
    for spoilt in (0, 2):
        values = operands(*layer, rng)
        scaled = values[spoilt] * np.float32(factor)
        for _ in range(3):
            where = patch(rng, scaled)
            values[spoilt][where] = scaled[where]
        assert_errors_are_local(*values, dtype)


@pytest.mark.parametrize("fill", [1e6, 1e20, np.nan])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_a_fill_value_in_one_channel_that_the_loss_masks_out(layer, fill):
    x, weight, grad = operands(*layer, np.random.default_rng(0))
    x[1, 3, ..., 0, 5] = fill
    reach = weight.shape[-1] // 2
    grad[1, ..., : reach + 1, 5 - reach : 6 + reach] = 0
    assert_errors_are_local(x, weight, grad)


@pytest.mark.parametrize("fill", [1e4, 1e6, 1e9])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_an_outlier_that_only_some_filters_mask_out(layer, fill):
    x, weight, grad = operands(*layer, np.random.default_rng(0))
    x[0, 5, ..., 3, 3] = x[1, 6, ..., 5, 2] = fill
    grad[:, 7, ..., 2:5, 2:5] = 0
    assert_errors_are_local(x, weight, grad)
    assert_errors_are_local(x, weight, np.maximum(grad, 0))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("scale", [1e-25, 1e-10, 1, 1e10])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_sparse_channels_of_any_scale(layer, scale, dtype, settings):
    rng = np.random.default_rng(0)
    x, weight, grad = operands(*layer, rng)
    for image in (x, grad):
        each_channel = image.shape[1], *[1] * (image.ndim - 2)
        image *= rng.random(image.shape) < rng.choice([1e-3, 0.03, 1], each_channel)
    grad *= np.float32(scale)
    assert_errors_are_local(x, weight, grad, dtype)
    before = passes(plait, x, weight, grad, dtype)[2]
    plait.set_num_threads(3)
    assert scale != 1 or (passes(plait, x, weight, grad, dtype)[2] == before).all()


@pytest.mark.parametrize("padding", [(0, 2), (3, 1), (1, 0)])
def test_direct_taps_under_any_padding(padding):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 40, 19, 22)) * (rng.random((3, 40, 19, 22)) < 0.002)
    gradients = []
    for fw, dtype in ((plait, plait.float32), (torch, torch.float64)):
        weight = fw.ones(48, 40, 3, 3, dtype=dtype, requires_grad=True)
        y = fw.conv2d(fw.from_numpy(x).to(dtype), weight, padding=padding)
        grad = np.random.default_rng(1).standard_normal(tuple(y.shape)).clip(0)
        y.backward(fw.from_numpy(grad).to(dtype))
        gradients.append(weight.grad.numpy())
    np.testing.assert_allclose(*gradients, atol=1e-4)
    np.testing.assert_array_equal(gradients[0] == 0, gradients[1] == 0)


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_taps_that_meet_nothing_get_no_gradient(layer):
    x, weight, grad = operands(*layer, np.random.default_rng(0))
    x[:, :, 1::2] = 0
    grad[:, :, 1::2] = 0
    assert not passes(plait, x, weight, grad, "float32")[2][
        :, :, 1 - weight.shape[2] // 2 % 2 :: 2
    ].any()


@pytest.mark.parametrize("zeros", [np.s_[..., 2, :], np.s_[..., 1, 1], np.s_[:16, 16:]], ids=str)
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_zero_taps_let_no_bit_through(layer, zeros):
    x, weight, grad = operands(*layer, np.random.default_rng(0))
    weight[zeros] = 0
    before = passes(plait, x, weight, grad, "float32")[0]
    moved = np.zeros_like(x)
    moved[:, 20, ..., 4, 4] = 1
    is_reached = passes(torch, moved, abs(weight), grad, "float64")[0] > 0
    changed = passes(plait, x + moved, weight, grad, "float32")[0] != before
    assert changed.any() and not changed[~is_reached].any()


@pytest.mark.parametrize("unit", [1, 1 / 16, 2**-30])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_round_numbers_without_a_zero_give_exact_sums(layer, unit):
    rng = np.random.default_rng(0)
    values = [np.sign(a) * np.ceil(abs(a)) * np.float32(unit) for a in operands(*layer, rng)]
    exact = passes(torch, *values, "float64")
    for ours, right in zip(passes(plait, *values, "float32"), exact, strict=True):
        np.testing.assert_array_equal(ours, right)


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_one_counting_filter_among_learned_ones_is_exact(layer):
    x, weight, grad = operands(*layer, np.random.default_rng(0))
    mask, weight[7] = (x > 0).astype("float32"), 1
    counts = passes(plait, mask, weight, grad, "float32")[0][:, 7]
    np.testing.assert_array_equal(counts, passes(torch, mask, weight, grad, "float64")[0][:, 7])


@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_repaired_pixels_do_not_depend_on_threads_or_on_an_epilogue(layer, settings):
    x, weight, _ = operands(*layer, np.random.default_rng(0))
    x[..., 2:7, 1:6] = 0
    x, weight, bias = plait.from_numpy(x), plait.from_numpy(weight), plait.randn(len(weight))

    def run(x):
        return convolve(plait, x, weight, bias, padding=weight.shape[-1] // 2).relu()

    expected, compiled = run(x), plait.compile(run, fullgraph=True)
    assert (expected[..., 4, 3].movedim(1, -1) == bias.relu()).all()
    for threads in (1, 3, 2):
        plait.set_num_threads(threads)
        assert run(x).equal(expected) and compiled(x).equal(expected)
