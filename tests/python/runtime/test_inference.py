"""What is particular to small batches, and to weights that stay as they are."""

import threading

import numpy as np
import pytest

import plait
from plait import nn
from plait.testing import assert_close


def through_a_compiled_step(model):
    plait.compile(lambda: model.weight.detach().mul_(2), fullgraph=True)()


def through_an_optimizer(model):
    model.weight.grad = plait.ones_like(model.weight)
    plait.optim.SGD([model.weight], 1).step()


CHANGES = {
    "in place": lambda model: model.weight.mul_(2),
    "a view of data": lambda model: model.weight.data[1].zero_(),
    "new data": lambda model: setattr(model.weight, "data", model.weight.flip(0)),
    "numpy": lambda model: model.weight.detach().numpy().fill(1),
    "dlpack": lambda model: np.from_dlpack(model.weight.detach()).fill(1),
    "a state": lambda model: model.load_state_dict({"weight": -model.weight}, strict=False),
    "a new parameter": lambda model: setattr(model, "weight", nn.Parameter(-model.weight)),
    "a compiled step": through_a_compiled_step,
    "an optimizer": through_an_optimizer,
    "an initializer": lambda model: nn.init.normal_(model.weight),
}


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("change", CHANGES)
@plait.no_grad()
def test_a_packed_weight_is_never_stale(change, kind):
    model, x = kind(32, 32, 5), plait.randn(1, 32, 6, 6)
    compiled = plait.compile(model, fullgraph=True)
    for _ in range(2):
        for _ in range(4):
            assert compiled(x).equal(model(x))
        CHANGES[change](model)
    assert compiled(x).equal(model(x))


@plait.no_grad()
def test_a_weight_that_was_packed_while_another_thread_wrote_it():
    model, x, large = nn.Conv2d(32, 32, 5), plait.randn(1, 32, 6, 6), plait.randn(1200, 1200)
    compiled = plait.compile(model, fullgraph=True)
    step = plait.compile(lambda: model.weight.detach().add_((large @ large).mean()), fullgraph=True)
    for _ in range(4):
        writer = threading.Thread(target=step)
        writer.start()
        while writer.is_alive():
            compiled(x)
        assert compiled(x).equal(model(x))


@plait.no_grad()
def test_a_steady_weight_is_packed_once():
    def allocated():
        return plait.cpu.memory_stats()["allocated_bytes"]

    model, x = nn.Conv2d(64, 64, 5), plait.randn(1, 64, 6, 6)
    compiled = plait.compile(model, fullgraph=True)
    for _ in range(4):
        compiled(x)
    kept = allocated()
    model.weight.neg_()
    compiled(x)
    assert kept - allocated() >= model.weight.nbytes


@pytest.mark.parametrize("rows", [1, 3, 4])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 2), (277, 7), (300, 1001)])
def test_a_few_rows_through_a_linear_layer(rows, inputs, outputs):
    x, weight = plait.randn(rows, inputs + 3)[:, 3:], plait.randn(outputs, inputs + 1)[:, 1:]
    for bias in (None, plait.randn(outputs)):
        exact = x.double().numpy() @ weight.double().numpy().T + (
            0 if bias is None else bias.numpy()
        )
        actual = nn.functional.linear(x, weight, bias)
        assert_close(actual, plait.from_numpy(exact).float(), rtol=1e-5, atol=2e-5)
