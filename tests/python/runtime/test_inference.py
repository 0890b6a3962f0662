"""What is particular to small batches, and to weights that stay as they are."""

import gc
import itertools
import threading

import numpy as np
import pytest

import plait
from plait import nn
from plait.testing import assert_close


def allocated():
    return plait.cpu.memory_stats()["allocated_bytes"]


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


LAYERS = {
    "convolution": lambda: (nn.Conv2d(32, 32, 5), plait.randn(1, 32, 6, 6)),
    "windows": lambda: (nn.Conv2d(16, 64, 2, stride=2), plait.randn(1, 16, 8, 8)),
    "transposed": lambda: (nn.ConvTranspose2d(32, 32, 5), plait.randn(1, 32, 6, 6)),
    "linear": lambda: (nn.Linear(602, 333), plait.randn(2, 13, 602)),
}


@pytest.mark.parametrize("autocasts", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("change", CHANGES)
@plait.no_grad()
def test_a_kept_weight_is_never_stale(change, kind, autocasts):
    model, x = LAYERS[kind]()
    compiled = plait.compile(model, fullgraph=True)

    def run(function, keeps):
        with plait.autocast("cpu", enabled=autocasts, cache_enabled=keeps):
            return function(x)

    for _ in range(2):
        for _ in range(7):
            assert run(compiled, True).equal(run(model, False))
        CHANGES[change](model)
    assert run(compiled, True).equal(run(model, False))


@plait.no_grad()
def test_a_weight_that_is_read_both_ways_and_by_any_number_of_rows():
    weight = plait.randn(130, 130)
    both = plait.compile(lambda x, flips: x @ (weight.t() if flips else weight), fullgraph=True)
    for flips, rows in itertools.product([False, True, False], [40, 40, 40, 300, 13]):
        x = plait.randn(rows, 130)
        assert both(x, flips).equal(x @ (weight.t() if flips else weight))


def test_autocast_keeps_a_cast_only_while_its_parameter_is_steady():
    def run():
        with plait.autocast("cpu"):
            return model(x)

    gc.collect()
    start = allocated()
    model, x = nn.Linear(512, 512), plait.randn(1, 512)
    before = allocated()
    with plait.no_grad():
        run(), run()
        assert allocated() - before >= model.weight.nbytes // 2
    run().sum().backward()
    assert model.weight.grad is not None
    plait.optim.SGD(model.parameters(), 1).step(), model.zero_grad(), run()
    assert allocated() - before < model.weight.nbytes // 4
    with plait.no_grad():
        run(), run()
    model = None
    gc.collect()
    assert allocated() - start < 1 << 16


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
    model, x = nn.Conv2d(64, 64, 5), plait.randn(1, 64, 6, 6)
    compiled = plait.compile(model, fullgraph=True)
    for _ in range(4):
        compiled(x)
    kept = allocated()
    model.weight.neg_()
    compiled(x)
    assert kept - allocated() >= model.weight.nbytes


def check_product(rows, inputs, outputs, dtype, is_transposed, gap):
    x = plait.randn(rows, inputs + gap).to(dtype)[:, gap:]
    if is_transposed:
        weight = plait.randn(outputs, inputs + gap).to(dtype)[:, gap:]
    else:
        weight = plait.randn(inputs, outputs + gap).to(dtype)[:, gap:].t()
    weight[1, -1], weight[-1, 0] = np.nan, np.inf
    # The result is rounded once, from sums in float32.
    rtol = 2**-8 if dtype == plait.bfloat16 else 1e-5
    for bias in (None, plait.randn(outputs).to(dtype)):
        with np.errstate(invalid="ignore"):
            exact = x.double().numpy() @ weight.double().numpy().T
        exact = plait.from_numpy(exact) + (0 if bias is None else bias.double())
        actual = nn.functional.linear(x, weight, bias).double()
        assert_close(actual, exact, rtol=rtol, atol=2e-5 * max(1, inputs / 300), equal_nan=True)


@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16], ids=str)
@pytest.mark.parametrize("is_transposed", [True, False])
@pytest.mark.parametrize(("inputs", "outputs"), [(64, 2), (277, 7), (300, 1001), (531, 150)])
def test_a_few_rows_through_a_linear_layer(inputs, outputs, is_transposed, dtype):
    for rows in range(1, 9):
        check_product(rows, inputs, outputs, dtype, is_transposed, gap=rows % 2 * 3)


@pytest.mark.parametrize("is_transposed", [True, False])
@pytest.mark.parametrize("shape", [(13, 2, 64), (50, 134, 301), (203, 70, 97), (11, 2050, 131)])
def test_bfloat16_products_in_tiles(shape, is_transposed):
    check_product(*shape, plait.bfloat16, is_transposed, gap=0)


@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16], ids=str)
def test_products_do_not_depend_on_the_threads(dtype):
    weight, threads = plait.randn(1030, 1030).to(dtype), plait.get_num_threads()
    inputs = [plait.randn(rows, 1030).to(dtype) for rows in (1, 7, 29)]

    def products(count):
        plait.set_num_threads(count)
        return plait.cat([x @ matrix for x in inputs for matrix in (weight, weight.t())])

    try:
        assert products(1).equal(products(3))
    finally:
        plait.set_num_threads(threads)
