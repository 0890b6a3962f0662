"""Programs that could go wrong without a word, and what they get instead."""

import warnings

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, random_array
from plait import nn

F = nn.functional


def test_a_view_stays_constant_when_its_base_comes_to_require_a_gradient():
    def run(fw):
        x = fw.arange(4.0)
        target, head = x[1:], x[:2]
        x.requires_grad_()
        fw.nn.functional.mse_loss(x[:-1] * 3, target).backward()
        head.requires_grad_().square().sum().backward()
        return x.grad, head.grad

    for ours, theirs in zip(run(plait), run(torch), strict=True):
        assert_same(ours, theirs)


def test_a_function_runs_although_no_gradient_reaches_it():
    def run(fw):
        def function(backward):
            methods = {"forward": staticmethod(lambda _, x: x * 1), "backward": backward}
            return type("Custom", (fw.autograd.Function,), methods).apply

        stop, inject = function(lambda _, g: None), function(lambda _, g: g + 1)
        x, unrelated = fw.ones(2, requires_grad=True), fw.ones(2, requires_grad=True)
        loss = (stop(inject(x * 3) * 2) + function(None)(fw.ones(2)) + unrelated).sum()
        only = fw.autograd.grad(loss, unrelated, retain_graph=True)
        loss.backward()
        return x.grad, only

    assert_same(run(plait), run(torch))


def test_bincount_and_unique_pass_gradients_on():
    x = plait.tensor([3.0, 1, 3, 2], requires_grad=True)
    factors = plait.tensor([1.0, 10, 100])
    for result, expected in [
        (plait.bincount(plait.tensor([2, 0, 2, 1]), x), [100, 1, 100, 10]),
        (x.unique(), [100, 1, 0, 10]),
        (x[[0, 2, 1, 3]].unique_consecutive(), [1, 10, 0, 100]),
    ]:
        assert plait.autograd.grad(result, x, factors)[0].tolist() == expected


@pytest.mark.parametrize("name", ["all", "any"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float32"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 0), (2, 3)])
def test_truth_over_no_dimension(name, dtype, shape):
    compare(lambda fw, x: getattr(x, name)(dim=(), keepdim=False), random_array(shape, dtype))


@pytest.mark.on_devices
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-25, 0), (1e18, 0), (1e37, 0), (1, 1e7)])
def test_spread_of_very_large_and_small_values(scale, offset, dtype):
    values = random_array((2, 3000)) * np.float32(scale) + np.float32(offset)
    x = plait.from_numpy(values).to(getattr(plait, dtype)).requires_grad_()
    exact = x.detach().double().requires_grad_()
    tolerance = {"rtol": 2 * plait.finfo(x.dtype).eps, "atol": 0, "check_dtype": False}
    plait.testing.assert_close(x.std(1), exact.std(1), **tolerance)
    plait.testing.assert_close(x.var(1), exact.var(1).to(x.dtype), **tolerance)
    grads = [plait.autograd.grad(t.std(1).sum(), t)[0] for t in (x, exact)]
    plait.testing.assert_close(*grads, **{**tolerance, "atol": 1e-8})


@pytest.mark.on_devices
@pytest.mark.parametrize("side", ["left", "right"])
def test_nan_boundaries_come_last(side):
    boundaries = np.array([1, 2, 2, np.inf, np.nan, np.nan, np.nan])
    values = np.array([-np.inf, 1, 2, 3, np.inf])
    places = plait.searchsorted(plait.from_numpy(boundaries), plait.from_numpy(values), side=side)
    assert places.tolist() == np.searchsorted(boundaries, values, side).tolist()


@pytest.mark.on_devices
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border"])
def test_far_grid_positions(mode, padding):
    far = [1e9, -1e9, 1e30, -1e30, np.inf, -np.inf, np.nan]
    grid = np.array([[[[x, 0.25] for x in far]]], "float32")
    image = random_array((1, 2, 3, 4))
    compare(lambda fw, *x: fw.nn.functional.grid_sample(*x, mode, padding, False), image, grid)


def grad_of_a_result(is_mistake):
    y = plait.ones(1, requires_grad=True) * 2
    if not is_mistake:
        y.retain_grad()
    assert y.grad is None


def schedule(is_mistake):
    optimizer = plait.optim.SGD([plait.ones(1, requires_grad=True)], 0.1)
    scheduler = plait.optim.lr_scheduler.StepLR(optimizer, 1)
    for first in [scheduler if is_mistake else optimizer, scheduler]:
        first.step()


def divergence(is_mistake):
    nn.KLDivLoss(reduction="mean" if is_mistake else "batchmean")(plait.ones(2), plait.ones(2))


@pytest.mark.parametrize(
    ("program", "match"),
    [
        (grad_of_a_result, "not a leaf"),
        (schedule, "before `optimizer.step"),
        (divergence, "batchmean"),
        (lambda is_mistake: plait.ones(2 - is_mistake).std(), "degrees of freedom"),
        (lambda is_mistake: nn.InstanceNorm1d(2 + is_mistake)(plait.ones(2, 3)), "num_features"),
    ],
)
def test_likely_mistakes_give_one_warning(program, match):
    with pytest.warns(UserWarning, match=match) as given:
        program(True)
    assert len(given) == 1
    with warnings.catch_warnings(action="error"):
        program(False)
