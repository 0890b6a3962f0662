"""interpolate, grid_sample and affine_grid."""

import functools
import itertools

import numpy as np
import pytest
import torch

import plait
from layouts import LAYOUTS, in_layout
from oracle import assert_same, compare, compare_error, packed, random_array

F = plait.nn.functional

SAMPLINGS = [
    *[
        (rank, {"mode": mode})
        for rank in (1, 2, 3)
        for mode in ("nearest", "nearest-exact", "area")
    ],
    *[
        (rank, {"mode": mode, "align_corners": aligned})
        for rank, mode in [(1, "linear"), (2, "bilinear"), (2, "bicubic"), (3, "trilinear")]
        for aligned in (False, True)
    ],
    *[
        (2, {"mode": mode, "align_corners": aligned, "antialias": True})
        for mode in ("bilinear", "bicubic")
        for aligned in (False, True)
    ],
]


def interpolation(layout="row_major", **options):
    return lambda fw, x: fw.nn.functional.interpolate(in_layout(fw, x, layout), **options)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("rank", "sampling"), SAMPLINGS, ids=str)
def test_interpolate(rank, sampling, dtype):
    x = random_array((2, 9, *(4, 7, 10)[-rank:]), dtype)
    targets = [
        {"size": 1},
        {"size": (9, 3, 13)[-rank:]},
        {"size": (2, 16, 10)[-rank:]},
        {"scale_factor": 2},
        {"scale_factor": (0.6, 1.7, 0.45)[-rank:]},
        {"scale_factor": 1.37, "recompute_scale_factor": True},
    ]
    for target, layout in zip(targets, itertools.cycle(LAYOUTS), strict=False):
        compare(interpolation(layout, **target, **sampling), x, order=2)


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_breaks_ties_as_pytorch_does(mode):
    """PyTorch's kernels round differently from each other. This one needs no fused multiply-add."""

    def resize(fw, x, width):
        image = x.contiguous(memory_format=fw.channels_last)
        return fw.nn.functional.interpolate(image, (2, width), mode=mode)

    for before, after in itertools.product([2, 3, 14, 26, 333], range(1, 400, 9)):
        compare(functools.partial(resize, width=after), random_array((1, 4, 2, before)))


def test_nearest_copies_exactly():
    x = np.array([[[[np.inf, -0.0], [np.nan, 1e-42]]] * 2], "float32")
    for layout in LAYOUTS:
        ours = interpolation(layout, scale_factor=2)(plait, plait.from_numpy(x)).contiguous()
        assert ours.numpy().tobytes() == x.repeat(2, 2).repeat(2, 3).tobytes()


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_bytes_are_rounded_and_saturate(mode):
    x = np.random.default_rng(0).choice([0, 90, 255], (1, 3, 6, 5)).astype("uint8")
    resize = interpolation(size=(11, 7), mode=mode)
    exact = resize(torch, torch.from_numpy(x).double()).clamp(0, 255).numpy()
    ours = resize(plait, plait.from_numpy(x))
    assert ours.dtype == plait.uint8
    assert np.abs(ours.numpy() - exact).max() <= 0.501


def test_interpolate_keeps_the_memory_format():
    x = plait.randn(2, 4, 3, 5)
    resized = F.interpolate(x.contiguous(memory_format=plait.channels_last), scale_factor=2)
    assert resized.stride() == (240, 1, 40, 4)
    resized = F.interpolate(packed(x), scale_factor=2, mode="bilinear")
    assert resized.is_contiguous()


def test_empty_batches():
    compare(interpolation(size=3, mode="bilinear"), random_array((0, 2, 4, 4)), order=1)
    for batch, points in [(0, 3), (2, 0)]:
        arrays = random_array((batch, 2, 4, 4)), random_array((batch, points, 3, 2))
        compare(sampling(), *arrays, order=1)


def test_bits_do_not_depend_on_threads():
    x = plait.from_numpy(random_array((3, 8, 60, 70))).requires_grad_()
    grid = plait.from_numpy(random_array((3, 50, 50, 2)))
    results, threads = [], plait.get_num_threads()
    try:
        for count in (1, 3):
            plait.set_num_threads(count)
            y = F.grid_sample(F.interpolate(x, size=(97, 45), mode="bicubic"), grid)
            results.append((y, *plait.autograd.grad(y, x, y)))
    finally:
        plait.set_num_threads(threads)
    assert all(map(plait.equal, *results))


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({}, "neither"),
        ({"size": 2, "scale_factor": 2}, "both"),
        ({"size": (2,)}, "each spatial dimension"),
        ({"scale_factor": (2, 2, 2)}, "each spatial dimension"),
        ({"size": 2, "align_corners": False}, "align_corners only"),
        ({"size": 2, "antialias": True}, "antialias only"),
        ({"size": 2, "recompute_scale_factor": True}, "only with scale_factor"),
        ({"size": 2, "mode": "linear"}, "3-D input"),
        ({"size": 2, "mode": "cubic"}, "'cubic'"),
        ({"size": 0}, "spatial sizes"),
        ({"scale_factor": 0.01}, "spatial sizes"),
        ({"scale_factor": float("nan")}, "spatial sizes"),
        ({"scale_factor": 1e300}, "spatial sizes"),
    ],
)
def test_interpolate_errors(options, match):
    compare_error(lambda fw: interpolation(**options)(fw, fw.ones(1, 2, 3, 3)), match)


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Upsample(scale_factor=2),
        lambda nn: nn.Upsample(scale_factor=(1.5, 2), mode="bicubic", recompute_scale_factor=True),
        lambda nn: nn.Upsample((4, 9), mode="bilinear", align_corners=True),
        lambda nn: nn.UpsamplingNearest2d(7),
        lambda nn: nn.UpsamplingBilinear2d(scale_factor=3),
    ],
)
def test_layers(make):
    assert repr(make(plait.nn)) == repr(make(torch.nn))
    compare(lambda fw, x: make(fw.nn)(x), random_array((2, 3, 5, 4)), order=1)


def sampling(mode="bilinear", padding="zeros", aligned=False, layout="row_major"):
    def sample(fw, x, grid):
        return fw.nn.functional.grid_sample(in_layout(fw, x, layout), grid, mode, padding, aligned)

    return sample


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("mode", "rank"),
    [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)],
)
def test_grid_sample(mode, rank, padding, aligned):
    grid = random_array((2, *(2, 4, 6)[-rank:], rank), "float64", seed=1) * 1.5
    for layout, size in zip(LAYOUTS, [(3, 5, 4), (3, 5, 4), (2, 2, 7), (1, 1, 3)], strict=True):
        x = random_array((2, 3, *size[-rank:]), "float64")
        compare(sampling(mode, padding, aligned, layout), x, grid, order=1)

    # Under create_graph the decomposition stands in for the backward kernel.
    inputs = [plait.from_numpy(array).requires_grad_() for array in (x, grid)]
    y = sampling(mode, padding, aligned)(plait, *inputs)
    decomposed = plait.autograd.grad(y, inputs, y, create_graph=True)
    for ours, fused in zip(decomposed, plait.autograd.grad(y, inputs, y), strict=True):
        assert plait.allclose(ours, fused, 1e-11, 1e-11)


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_wild_coordinates_stay_inside_memory(mode, padding):
    grid = np.array([[[[np.nan, 0], [np.inf, 0], [1e30, 0], [0, -1e30]]]], "float32")
    x = np.ones((1, 1, 2, 2), "float32")
    sample = sampling(mode, padding)
    ours = sample(plait, plait.from_numpy(x).requires_grad_(), plait.from_numpy(grid))
    assert_same(ours, sample(torch, torch.from_numpy(x), torch.from_numpy(grid)))
    ours.sum().backward()


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 3, 2, 4)])
def test_affine_grid(size, aligned):
    theta = random_array((2, len(size) - 2, len(size) - 1))
    compare(lambda fw, theta: fw.nn.functional.affine_grid(theta, size, aligned), theta, order=2)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw, F, x: F.grid_sample(x, x, align_corners=True), "expected shapes"),
        (lambda fw, F, x: F.grid_sample(x, x[..., :2].double(), align_corners=True), "same dtype"),
        (lambda fw, F, x: F.grid_sample(x, x, "linear"), "'linear'"),
        (lambda fw, F, x: F.grid_sample(x, x, padding_mode="wrap"), "'wrap'"),
        (lambda fw, F, x: F.affine_grid(x, (1, 2, 3, 3), True), "theta of shape"),
        (lambda fw, F, x: F.affine_grid(x[0], (2, 3, 3), True), "4 or 5 elements"),
    ],
)
def test_grid_errors(call, match):
    compare_error(lambda fw: call(fw, fw.nn.functional, fw.ones(1, 2, 3, 3)), match)
