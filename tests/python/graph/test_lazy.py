"""Python code runs in every call, and only kernels wait."""

import copy
import gc
import inspect
import os
import random
import re
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from graph_kit import (
    agree,
    batch,
    deferring_all,
    graph_runs,
    kernels_of,
    randn,
    small_net,
    snapshot,
    training_step,
)
from plait import nn, optim
from plait.nn import functional as F
from plait.testing import assert_close
from plait.utils.checkpoint import checkpoint

LARGE = 1000


class Reversed(plait.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return -grad * grad.sum().item()


def caught(function, otherwise):
    try:
        return function()
    except IndexError:
        return otherwise


def variables():
    weight, hooked = randn(3, requires_grad=True), randn(3, requires_grad=True)
    hooked.register_hook(lambda grad: grad * 2)
    state = types.SimpleNamespace(count=0, hidden=randn(3), log=[], items=iter(range(99)))
    random.seed(0), np.random.seed(0)
    array, optimizer = np.ones(3), optim.SGD([weight], 0.1)
    schedule, scaler = optim.lr_scheduler.StepLR(optimizer, 1), plait.amp.GradScaler("cpu")
    optimizer.step()
    pool, norm = ThreadPoolExecutor(1), nn.BatchNorm1d(1, momentum=None).double()
    return globals() | locals() | {"copy": copy, "os": os, "checkpoint": checkpoint, "F": F}


@pytest.mark.parametrize(
    "body",
    [
        "return x * x.sum().item()",
        "return x * 2 if x.sum() > 0 else -x",
        "return (x * 2)[x > 0] + 1",
        "return x.round().unique() * 2",
        "return x.add(1, alpha=x[0] * 2)",
        "return x * len(str(x * 100))",
        "return plait.from_numpy((x * 2).numpy() * 2) + 1",
        "y = x * 2; view = y.numpy(); y += 1; return plait.tensor(view.copy())",
        "y = x * 2; view = y.numpy(); z = y + x * 3; view += 1; return z, y * 2",
        "y = x * 2 + plait.from_numpy(array); array.__iadd__(1); return y",
        "y = x * 2; plait.from_numpy(array).copy_(y); return plait.tensor(array * 2)",
        "return plait.from_dlpack(x * 2) + 1",
        "return copy.deepcopy(x * 2) + 1",
        "return (x * 2).view(plait.int64) + 1",
        "y = x * 2; y.resize_(5); return y[:3] + 1",
        "y = x * 2; y.share_memory_(); return y + 1",
        "y = plait.empty(3, dtype=x.dtype); y[:2] = x[1:]; y[2] = 5; return y",
        "plait.manual_seed(1); y = x + plait.rand(3); plait.manual_seed(2); return y",
        "y = x + plait.rand(3); return y, plait.get_rng_state()",
        "return x * random.random() + np.random.rand()",
        "return pool.submit(abs, x * 2).result() + 1",
        "y = x * state.hidden; pool.submit(state.hidden.mul_, 2).result(); return y",
        "return x * next(state.items)",
        "state.count += 1; return x * state.count",
        "os.environ['PLAIT_K'] = str(x[0].item()); return x * float(os.getenv('PLAIT_K'))",
        "state.hidden = state.hidden + x; return state.hidden * 2",
        "state.log.append(x * 2); return x",
        "schedule.step(); return x * optimizer.param_groups[0]['lr']",
        "(x * weight).sum().backward(); optimizer.step(); schedule.step(); return weight * 1",
        "scaler.scale((x * weight).sum()).backward(); scaler.step(optimizer); scaler.update(); "
        "return weight * 1",
        "(x * hooked).sum().backward(); return hooked.grad * 1",
        "y = x * weight; y.register_hook(abs); return plait.autograd.grad(-y.sum(), weight)",
        "return x.mul_(weight)",
        "return plait.autograd.grad(Reversed.apply(x * weight).sin().sum(), weight)",
        "return caught(lambda: x[plait.tensor([9])], x) * 2",
        "return caught(lambda: x[x.long() + 9].sync(), x) * 2",
        "return plait.compiler.disable(abs)(x * 2) + 1",
        "norm(x[:, None]); return norm.running_mean * 1",
        "y = checkpoint(lambda v: F.dropout(v).sin(), x * weight, use_reentrant=False); "
        "return plait.autograd.grad(y.sum(), weight)",
        "y = checkpoint(lambda v: F.dropout(v).sin(), x * weight, use_reentrant=True); "
        "y.sum().backward(); return weight.grad * 1",
        "return plait.vmap(plait.func.grad(lambda v: v.sin() * 2))(x * 2)",
    ],
)
@pytest.mark.parametrize("compile", [plait.compile, deferring_all, plait.lazy()])
@pytest.mark.filterwarnings("error")
def test_the_function_does_what_it_does_eagerly(body, compile, monkeypatch):
    monkeypatch.setenv("PLAIT_K", "")

    def run(compile):
        plait.manual_seed(0)
        scope = variables()
        exec(f"def function(x): {body}", scope)
        function = compile(scope["function"])
        return [function(randn(3)) for _ in range(6)], scope["state"].log

    assert_close(run(compile), run(lambda function: function), rtol=1e-12, atol=1e-12)


def test_a_read_ends_one_graph_and_starts_the_next():
    def function(x):
        y = (x * 2).sin()
        return (y + 1).cos() if y.sum() > 0 else (y - 1).tanh()

    compiled = plait.compile(function)
    for x in (plait.ones(LARGE), -plait.ones(LARGE)) * 2:
        count, result = graph_runs(lambda x=x: compiled(x))
        assert count == 2
        assert_close(result, function(x))
    line = inspect.getsourcelines(function)[1] + 2
    with pytest.raises(RuntimeError, match=f"fullgraph=True.*test_lazy.py, line {line}"):
        plait.compile(function, fullgraph=True)(plait.ones(1))
    assert not plait.compiler.is_compiling()


def test_what_was_not_computed_in_the_function_may_be_read():
    setting = plait.tensor(3.0)

    @plait.compile(fullgraph=True)
    def function(x):
        return x.sin() * setting.item() * plait.linspace(0, 1, 5).square().sum().item()

    assert graph_runs(lambda: function(plait.ones(LARGE)))[0] == 1


def test_a_chain_is_one_kernel_in_both_directions():
    model = plait.compile(lambda x: ((x * 2).sin() + 1).tanh() * 3)
    x, grad = randn(LARGE, requires_grad=True), randn(LARGE)
    for _ in range(2):
        forward, y = kernels_of(lambda: model(x))
        backward, slope = kernels_of(lambda y=y: plait.autograd.grad(y, x, grad))
    assert (len(forward), len(backward)) == (1, 1)
    assert_close(slope, plait.autograd.grad(((x * 2).sin() + 1).tanh() * 3, x, grad))


def test_one_result_has_a_gradient_with_respect_to_another():
    def scenario(compile):
        w = randn(3, requires_grad=True)
        model = compile(lambda x: ((features := (x * w).tanh()), features.square().sum()))
        features, loss = model(randn(3))
        (slope,) = plait.autograd.grad(loss, features, create_graph=True)
        return slope, plait.autograd.grad(slope.sin().sum(), w)

    agree(scenario)


@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16, plait.float64, plait.int64])
def test_a_number_that_changes_makes_no_new_graph(dtype):
    def function(x, k):
        return (x * k + 2).clamp(max=k * 40).add(x, alpha=k), plait.full_like(x, k)

    compiled, x = plait.compile(function), plait.arange(LARGE).to(dtype)
    numbers = (
        [*range(-3, 30), 2**40 + 1] if dtype == plait.int64 else [k / 7 for k in range(-3, 30)]
    )
    plait.compiler.reset()
    for k in numbers:
        assert_close(compiled(x, k), function(x, k), rtol=0, atol=0)
    assert plait._C._graph_cache_counts()["built"] <= 5


def test_a_schedule_makes_no_new_graphs():
    model = small_net()
    optimizer = optim.AdamW(model.parameters())
    schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 30)
    step = plait.compile(training_step(model, optimizer))
    for index in range(30):
        step(*batch(64))
        schedule.step()
        if index == 5:
            built = plait._C._graph_cache_counts()["built"]
    assert plait._C._graph_cache_counts()["built"] == built


def test_the_cache_is_bounded():
    plait.compiler.reset()
    function = plait.compile(lambda x: x * 2, recompile_limit=2)
    for size in range(5):
        function(randn(LARGE + size))
    assert plait._C._graph_cache_counts()["kept"] == 2
    long = plait.compile(lambda x: sum(x[i:].sum() for i in range(200)))
    for size in range(120):
        long(randn(LARGE + size))
    counts = plait._C._graph_cache_counts()
    assert counts["kept"] < 120 and counts["bytes"] <= 32 << 20
    plait.compiler.reset()
    assert plait._C._graph_cache_counts()["kept"] == 0


def test_a_bad_index_is_reported_though_nothing_reads_the_result():
    def function(table, index):
        table[index + 1]
        return table * 2

    line = inspect.getsourcelines(function)[1] + 1
    table, index = randn(LARGE), plait.arange(LARGE)
    for _ in range(3):
        with pytest.raises(IndexError, match=rf"index.* {LARGE} .*test_lazy.py, line {line}\)"):
            plait.compile(function)(table, index)
    assert_close(plait.compile(function)(table, index - 1), table * 2)


@pytest.mark.parametrize(
    "source",
    [
        *("x[i]", "x.index_select(0, i)", "x.gather(0, i[:, None])", "F.embedding(i, x)"),
        *("x.take(i * 3)", "x.index_add(0, i, x)", "x.scatter(0, i[:, None], 1)"),
        *("x.scatter_rows(i, x)", "x.clone().index_put_((i,), x)", "F.cross_entropy(x, i)"),
        *("F.nll_loss(x, i)", "F.one_hot(i, LARGE)", "x.scatter_reduce(0, i[:, None], x, 'amax')"),
    ],
)
def test_each_op_reports_an_index_that_was_pending(source):
    function = eval(f"lambda x, i: (lambda i: ({source}, x)[1])(i + 1)")
    x, index = randn(LARGE, 3), plait.arange(LARGE)
    with pytest.raises((IndexError, RuntimeError)) as expected:
        function(x, index)
    for _ in range(2):
        with pytest.raises(expected.type, match=re.escape(str(expected.value).partition(":")[2])):
            plait.compile(function)(x, index)


def test_an_error_leaves_tensors_usable():
    w, total, count, kept = randn(LARGE), plait.zeros(LARGE), plait.zeros(()), []

    @plait.compile
    def step(index):
        total.add_(1)
        kept.extend([w * 2, w[index + 1], w * 3])
        count.add_(1)
        total.add_(1)

    for calls in (1, 2, 3):
        with pytest.raises(IndexError):
            step(plait.arange(LARGE))
        # As in eager mode, the writes after the error have not happened.
        assert count == 0 and total.eq(calls).all()
    assert_close([kept[0], kept[2]], [w * 2, w * 3])
    with pytest.raises(RuntimeError, match="never computed"):
        kept[1] + 1


@pytest.mark.parametrize("make", [lambda p: optim.SGD(p, 0.1, momentum=0.9), optim.Adam])
def test_training_goes_on_after_a_bad_batch(make):
    def train(compile):
        plait.manual_seed(0)
        model = nn.Sequential(nn.Embedding(LARGE, 8), nn.Linear(8, 200)).double()
        optimizer = make(model.parameters())

        @compile
        def step(shift):
            model(plait.arange(LARGE) + shift).square().mean().backward()
            optimizer.step()

        for shift in (LARGE, 0, LARGE, 0):
            caught(lambda shift=shift: step(shift), None)
        return snapshot(model, optimizer)

    assert_close(train(plait.compile), train(lambda function: function))


def test_a_division_by_zero_is_neither_dropped_nor_half_done():
    unused = plait.compile(lambda a, b: (a // (z := b - 1), z + 1)[1])
    after_write = plait.compile(lambda a, b: a // b.sub_(1))
    for function in (unused, after_write) * 3:
        a, b = plait.ones(2, LARGE, dtype=plait.int64).clone().unbind()
        with pytest.raises(RuntimeError, match=r"floor_divide: ZeroDivisionError.*line"):
            function(a, b)
        assert b.eq(0 if function is after_write else 1).all()


def test_random_numbers_under_vmap():
    def scenario(compile):
        noisy = plait.vmap(lambda x: x + plait.randn(50), randomness="different")
        return [compile(noisy)(plait.ones(30, 50)) for _ in range(2)]

    agree(scenario, fullgraph=False)


def test_blocks_may_end_in_any_order():
    def numbers():
        with plait.lazy():
            yield plait.ones(LARGE) * 2

    def is_lazy():
        return graph_runs(lambda: plait.ones(LARGE).sum().item())[0] > 0

    first, second, third = numbers(), numbers(), numbers()
    next(first), next(second), plait.compile(next)(third)
    for generator in (first, third, second):
        assert is_lazy() and not plait.compiler.is_compiling()
        generator.close()
    assert not is_lazy()


def test_a_forked_worker_sees_what_another_thread_has_pending():
    x, barrier = plait.zeros(LARGE), threading.Barrier(2)

    @plait.lazy()
    def work():
        x.add_(1)
        barrier.wait(), barrier.wait()

    loader = plait.utils.data.DataLoader(
        plait.utils.data.TensorDataset(x), LARGE, num_workers=1, multiprocessing_context="fork"
    )
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work)
        barrier.wait()
        try:
            assert next(iter(loader))[0].eq(1).all()
        finally:
            barrier.wait()


def test_a_python_error_lets_the_earlier_ops_finish():
    total = plait.zeros(LARGE)

    @plait.compile
    def function():
        total.add_(1)
        return total @ plait.ones(2)

    with pytest.raises(RuntimeError, match="matmul"):
        function()
    assert not plait.compiler.is_compiling()
    assert graph_runs(total.tolist) == (0, [1] * LARGE)


def test_the_first_of_two_errors_is_raised():
    @plait.compile
    def function(x):
        x[x.long() + LARGE]
        raise KeyError("later")

    with pytest.raises(IndexError) as raised:
        function(plait.ones(LARGE))
    assert isinstance(raised.value.__context__, KeyError)


def test_a_block_defers_until_it_ends_or_is_asked():
    x = plait.ones(LARGE)

    def block(syncs):
        with plait.lazy():
            y = x * 2
            assert not syncs or y.sync() is y
            with plait.lazy():
                y = y + 1
            return y + 1

    assert [graph_runs(lambda s=syncs: block(s))[0] for syncs in (False, True)] == [1, 2]
    assert block(False).eq(4).all() and x.sync() is x


def test_a_whole_training_loop_in_a_block():
    def train(mode):
        plait.manual_seed(0)
        model = small_net()
        optimizer = optim.Adam(model.parameters(), 0.01, eps=1e-3)
        step = training_step(model, optimizer)
        data = plait.utils.data.TensorDataset(*batch(640))
        with mode:
            losses = [step(x, y) for x, y in plait.utils.data.DataLoader(data, 8, shuffle=True)]
        return losses, snapshot(model, optimizer)

    count, actual = graph_runs(lambda: train(plait.lazy()))
    assert count > 1
    assert_close(actual, train(plait.enable_grad()), rtol=1e-8, atol=1e-8)


def test_pending_work_does_not_pile_up_its_inputs():
    total, size = plait.zeros(1 << 20), 4 << 20
    plait.cpu.reset_peak_memory_stats()
    before = plait.cpu.memory_stats()["allocated_bytes"]
    with plait.lazy():
        for _ in range(100):
            total += plait.compiler.disable(plait.ones)(1 << 20)
    assert plait.cpu.memory_stats()["peak_allocated_bytes"] - before < 20 * size
    assert total.eq(100).all()


def test_threads_hand_each_other_pending_tensors():
    shared, barrier = [None] * 4, threading.Barrier(4)

    @plait.lazy()
    def work(rank):
        x = plait.full((LARGE,), float(rank))
        for _ in range(40):
            shared[rank] = x * 2
            barrier.wait()
            x = shared[rank - 1] / 2 + 1
            barrier.wait()
        return x

    with ThreadPoolExecutor(4) as pool:
        assert [x.unique().item() for x in pool.map(work, range(4))] == [40, 41, 42, 43]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_start_while_their_dataset_is_pending(method):
    with plait.lazy():
        data = plait.utils.data.TensorDataset(plait.arange(LARGE) * 2)
        loader = plait.utils.data.DataLoader(
            data, 100, num_workers=1, multiprocessing_context=method
        )
        assert plait.cat([x for (x,) in loader]).equal(plait.arange(0, 2 * LARGE, 2))


def test_a_model_that_holds_its_compiled_step_is_freed():
    model = nn.Linear(200, 2)
    model.step = plait.compile(model.forward)
    x = plait.ones(200)
    model.step(x), model.step(x)
    references = [weakref.ref(model), weakref.ref(x)]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None, None]
