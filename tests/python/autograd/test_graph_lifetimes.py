"""What the backward graph keeps alive, and what it lets go."""

import contextlib
import gc
import weakref

import pytest
import torch

import plait
from plait import nn


@contextlib.contextmanager
def freeing_all(collects=True):
    gc.collect()
    before = plait.cpu.memory_stats()["allocated_bytes"]
    yield
    if collects:
        gc.collect()
        gc.collect()
    assert plait.cpu.memory_stats()["allocated_bytes"] == before


class Scale(plait.autograd.Function):
    @staticmethod
    def forward(ctx, x, owner):
        ctx.owner = owner
        ctx.save_for_backward(x)
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        ctx.owner.note(grad)
        return grad * 2, None


class Watched(nn.Linear):
    """Keeps several tensors of a graph that leads back to it."""

    def __init__(self, kind):
        super().__init__(3, 3)
        self.notes = []
        self.features = self(plait.ones(2, 3)).tanh()
        if kind == "result":
            self.features.register_hook(self.note)
        elif kind == "parameter":
            self.weight.register_hook(self.note)
        elif kind == "accumulated":
            self.bias.register_post_accumulate_grad_hook(self.note)
        elif kind == "function":
            self.features = Scale.apply(self.features, self)
        else:
            with plait.autograd.graph.saved_tensors_hooks(lambda x: (self, x), lambda x: x[1]):
                self.features = self.features.sin()
        self.row = self.features[0]
        self.loss = (self.features * self.features.exp()).sum()

    def note(self, grad):
        self.notes.append(grad.shape)


KINDS = ["result", "parameter", "accumulated", "function"]


@pytest.mark.parametrize("kind", [*KINDS, "packed"])
def test_cycles_through_shared_parts_are_collected(kind):
    with freeing_all():
        Watched(kind)


def test_a_cycle_that_only_the_graph_can_break():
    with freeing_all():
        y = plait.ones(3, requires_grad=True).exp()
        y.register_hook((y * 2).mul)
        del y


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("holder", ["tensor", "later", "node"])
def test_whatever_reaches_the_graph_keeps_the_cycle(kind, holder):
    with freeing_all():
        model = Watched(kind)
        alive = weakref.ref(model)
        held = {"tensor": model.loss, "later": model.loss * 2, "node": model.loss.grad_fn}[holder]
        del model
        gc.collect()
        alive().loss.backward()
        assert len(alive().notes) == 1
        del held


@pytest.mark.parametrize("kind", KINDS)
def test_a_finalizer_may_bring_the_graph_back(kind):
    rescued = []

    class Rescuing(Watched):
        def __del__(self):
            rescued.append((self.notes, self.loss * 2))

    with freeing_all():
        Rescuing(kind)
        gc.collect()
        rescued[0][1].backward()
        assert len(rescued.pop()[0]) == 1


def test_a_gradient_with_a_graph_does_not_keep_its_leaf():
    def differentiate():
        x = plait.ones(4, requires_grad=True)
        (x.view(2, 2) ** 3).sum().backward(create_graph=True)
        assert x.grad.requires_grad

    with freeing_all(collects=False):
        differentiate()


def test_an_assigned_gradient_outlives_its_leaf():
    flat, total = plait.arange(3.0), plait.zeros(3)

    def loss():
        weight = flat.detach().requires_grad_()
        weight.grad = total
        return (weight * weight).sum()

    loss().backward()
    loss().backward()
    assert total.tolist() == [0, 4, 8]


@pytest.mark.filterwarnings("ignore:Using backward.. with create_graph")
@pytest.mark.parametrize("first_has_graph", [False, True])
@pytest.mark.parametrize("second_has_graph", [False, True])
@pytest.mark.parametrize("kept", ["grad", "detached", "assigned"])
def test_a_kept_gradient_grows_after_its_leaf_is_gone(first_has_graph, second_has_graph, kept):
    def run(fw):
        x = fw.arange(3.0).requires_grad_()
        later = (x * 5).sum()
        (x**3).sum().backward(create_graph=first_has_graph)
        if kept == "assigned":
            x.grad = fw.ones(3)
        grad = x.grad.detach() if kept == "detached" else x.grad
        del x
        later.backward(create_graph=second_has_graph, retain_graph=True)
        later.backward()
        return grad.tolist()

    with freeing_all(collects=False):
        assert run(plait) == run(torch)


@pytest.mark.parametrize("register", ["register_hook", "register_post_accumulate_grad_hook"])
@pytest.mark.parametrize("is_late", [False, True])
def test_hooks_run_on_a_leaf_that_only_the_graph_holds(register, is_late):
    seen, x = [], plait.ones(2, requires_grad=True)
    earlier = x * 3 if is_late else None
    getattr(x, register)(lambda t: seen.append(t.tolist()))
    loss = (earlier if is_late else x * 3).sum()
    del x
    loss.backward()
    assert seen == [[3, 3] if register == "register_hook" else [1, 1]]


def test_a_saved_leaf_comes_back_as_a_leaf():
    class Check(plait.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sum()

        @staticmethod
        def backward(ctx, grad):
            seen.append(ctx.saved_tensors[0].is_leaf)

    seen = []
    Check.apply(plait.ones(2, requires_grad=True)).backward()
    assert seen == [True]


def test_attributes_last_as_long_as_the_gradient():
    with freeing_all():
        x = plait.ones(2, requires_grad=True)
        x.sum().backward()
        x.grad.is_clipped = True
        x.sum().backward()
        assert x.grad.is_clipped and x.grad.tolist() == [2, 2]
        del x.grad.is_clipped
        assert vars(x.grad) == {}

        grad = plait.zeros(2)
        grad.owner = x
        x.grad = grad
        del grad
        gc.collect()
        assert x.grad.owner is x
        x.grad.flat = x.grad.view(-1)
        del x
