"""Holds compiled functions against themselves in eager mode."""

import warnings
from contextlib import contextmanager

import plait
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close


def graph_runs(function):
    """How many graphs a call of `function` runs, and its result."""
    with plait.profiler.profile() as profile:
        result = function()
    return sum(event.category == "graph" for event in profile.events()), result


def fuses(function, *args):
    """The result of a call that has to run graphs, of which communication may make several."""
    count, result = graph_runs(lambda: function(*args))
    assert count > 0
    return result


def kernels_of(function):
    """The names of the kernels that a call of `function` runs, and its result."""
    with plait.profiler.profile() as profile:
        result = function()
    return [event.name for event in profile.events() if event.category != "graph"], result


def deferring_all(function):
    """As `plait.compile`, but even the tiniest ops are deferred."""

    def call(*args, **kwargs):
        outer = plait._C._begin_deferring_all()
        try:
            return function(*args, **kwargs)
        finally:
            plait._C._end_lazy(outer)

    return plait.compile(call)


def replays(function, *args, **kwargs):
    """The result of a call that has to run a graph."""
    count, result = graph_runs(lambda: function(*args, **kwargs))
    assert count == 1
    return result


@contextmanager
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


def agree(scenario, graphs=1, tolerance=1e-12, **options):
    """`scenario(compile)` gives the same with plait.compile, and runs at least `graphs` graphs."""
    options = {"fullgraph": True} | options
    plait.manual_seed(0)
    expected = scenario(lambda function: function)
    plait.manual_seed(0)
    with no_warnings():
        count, actual = graph_runs(lambda: scenario(lambda f: plait.compile(f, **options)))
    assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    assert count >= graphs


def randn(*shape, **options):
    return plait.randn(*shape, dtype=plait.float64, **options)


def small_net():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(16, 3),
    ).double()


def batch(size=5):
    return randn(size, 2, 6, 6), plait.randint(3, (size,))


def training_step(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def snapshot(model, optimizer=None):
    """Copies of everything that a step changes."""
    tensors = [*model.state_dict().values(), *(p.grad for p in model.parameters())]
    for state in optimizer.state.values() if optimizer else ():
        tensors += state.values()
    return [x if x is None else x.detach().clone() for x in tensors]
