"""Winograd's convolution, against the bound that docs/performance.md states."""

import numpy as np
import pytest
import torch

import plait
from plait.nn import functional as F

BOUND = 1e-5
# Between them they take each way of blocking, and end within a tile, a vector and a panel.
CASES = [
    ((3, 64, 16, 16), 64, 1),
    ((5, 80, 21, 19), 64, (0, 2)),
    ((14, 64, 7, 7), 96, (3, 1)),
    ((2, 16, 71, 88), 16, 1),
    ((3, 45, 23, 30), 29, (2, 0)),
    ((9, 32, 12, 10), 48, (0, 6)),
    ((8, 200, 8, 7), 170, 1),
    ((6, 144, 28, 27), 130, 1),
]


@pytest.fixture
def settings():
    threads = plait.get_num_threads()
    yield plait.backends.cpu
    plait.backends.cpu.allow_winograd = True
    plait.set_num_threads(threads)


def results(fw, dtype, shape, filters, padding, layout="contiguous_format", rounds=False):
    rng = np.random.default_rng(0)

    def draw(*sizes):
        values = fw.from_numpy(rng.standard_normal(sizes, dtype=np.float32))
        return (values.bfloat16() if rounds else values).to(dtype)

    weight = draw(filters, shape[1], 3, 3).contiguous(memory_format=getattr(fw, layout))
    leaves = [x.requires_grad_() for x in (draw(*shape), weight, draw(filters))]
    y = fw.conv2d(*leaves, padding=padding)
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
        assert min(errors(fast, direct)[:3]) > 0


@pytest.mark.parametrize("case", CASES, ids=str)
def test_bfloat16_is_rounded_once(case):
    ours = results(plait, plait.bfloat16, *case, rounds=True)
    for a, exact in zip(ours, results(torch, torch.float64, *case, rounds=True), strict=True):
        np.testing.assert_allclose(a, exact, rtol=2**-8, atol=BOUND * abs(exact).max())


@pytest.mark.parametrize("case", CASES, ids=str)
def test_threads_change_no_bit(case, settings):
    runs = []
    for threads in (1, 3):
        plait.set_num_threads(threads)
        runs.append(results(plait, plait.float32, *case))
    assert max(errors(*runs)) == 0 or plait.cpu.capability() == "SCALAR"


def test_random_shapes():
    rng = np.random.default_rng(0)
    for _ in range(25):
        shape = rng.integers([1, 12, 3, 3], [9, 150, 30, 30]).tolist()
        case = shape, int(rng.integers(12, 150)), rng.integers(0, 4, 2).tolist()
        exact = results(torch, torch.float64, *case)
        assert max(errors(results(plait, plait.float32, *case), exact)) < BOUND, case


@pytest.mark.parametrize("shape", [(2, 24, 50, 141), (40, 24, 11, 7)], ids=str)
def test_an_epilogue_sees_each_element_once(shape):
    def run(x, weight, total):
        return total.add_(F.conv2d(x, weight, padding=1).relu())

    x, weight = plait.randn(shape), plait.randn(40, 24, 3, 3)
    total = plait.ones(shape[0], 40, *shape[2:]).contiguous(memory_format=plait.channels_last)
    expected, compiled = total.clone(), plait.compile(run, fullgraph=True)
    for _ in range(3):
        assert compiled(x, weight, total).equal(run(x, weight, expected))


def test_a_large_image_does_not_add_up_errors():
    weight = plait.zeros(16, 16, 3, 3, requires_grad=True)
    y = F.conv2d(plait.full((4, 16, 514, 514), 0.1), weight)
    y.backward(plait.full_like(y, 0.1))
    assert abs(weight.grad.numpy() / (4 * 512 * 512 * 0.01) - 1).max() < BOUND
