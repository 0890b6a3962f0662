"""utils.checkpoint. The oracle is the same function without it."""

import pytest

import plait
from plait import nn
from plait.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential

both_ways = pytest.mark.parametrize("reentrant", [False, True])


def gradients(run, autocast=False):
    plait.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.Tanh(), nn.Linear(6, 6), nn.GELU())
    x = plait.randn(4, 6, requires_grad=True)
    with plait.autocast("cpu", enabled=autocast):
        y = run(model, x)
    between = plait.rand(1)
    y.square().sum().backward()
    return [
        t.tolist()
        for t in (y, between, plait.rand(1), x.grad, *(p.grad for p in model.parameters()))
    ]


@both_ways
@pytest.mark.parametrize("autocast", [False, True])
def test_random_numbers_and_autocast_are_those_of_the_first_run(reentrant, autocast):
    def once(model, x):
        return checkpoint(lambda x, k: (model(x) * k, None), x, 2, use_reentrant=reentrant)[0]

    def nested(model, x):
        return checkpoint(once, model, x, use_reentrant=reentrant)

    def sequential(model, x):
        return checkpoint_sequential(model, 2, x, use_reentrant=reentrant) * 2

    expected = gradients(lambda model, x: model(x) * 2, autocast)
    for run in (once, nested, sequential):
        assert gradients(run, autocast) == expected


def test_grad_keywords_second_derivatives_and_one_rerun_a_pass():
    calls = []

    def function(a, *, b):
        calls.append(a is b)
        return {"y": (a * b).sin().softmax(0) @ a}

    def derivatives(run):
        x = plait.linspace(0, 1, 5).requires_grad_()
        (first,) = plait.autograd.grad(run(x * 1)["y"], x, create_graph=True)
        return first.tolist(), plait.autograd.grad(first.square().sum(), x)[0].tolist()

    expected = derivatives(lambda x: function(x, b=x))
    assert derivatives(lambda x: checkpoint(function, x, b=x, use_reentrant=False)) == expected
    assert calls == [True] * 4


def test_grad_within_the_function():
    def function(x):
        return plait.autograd.grad(x.sin().sum(), x, create_graph=True)[0].exp()

    x = plait.ones(2, requires_grad=True)
    (expected,) = plait.autograd.grad(function(x).sum(), x)
    checkpoint(function, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == expected.tolist()


@both_ways
def test_memory_is_saved(reentrant):
    def peak(run):
        x = plait.ones(1 << 18, requires_grad=True)
        plait.cpu.reset_peak_memory_stats()
        before = plait.cpu.memory_stats()["allocated_bytes"]
        run(x).sum().backward()
        return (plait.cpu.memory_stats()["peak_allocated_bytes"] - before) / x.nbytes

    model = nn.Sequential(*(nn.Tanh() for _ in range(64)))
    assert peak(model) >= 64
    assert peak(lambda x: checkpoint_sequential(model, 8, x, use_reentrant=reentrant)) < 20


@both_ways
def test_a_changed_argument_is_an_error(reentrant):
    x = plait.ones(2, requires_grad=True) * 1
    y = checkpoint(plait.sin, x, use_reentrant=reentrant)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_errors():
    x = plait.ones(3, requires_grad=True)
    sizes = iter([3, 2])
    with pytest.raises(CheckpointError, match="different metadata"):
        checkpoint(lambda x: x[: next(sizes)].exp(), x, use_reentrant=False).sum().backward()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        checkpoint(lambda x: x.exp().add_(1).sin(), x, use_reentrant=False).sum().backward()
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        plait.autograd.grad(checkpoint(plait.sin, x, use_reentrant=True).sum(), x)
    with pytest.warns(UserWarning, match="explicitly"):
        checkpoint(plait.sin, x)
