"""Which Python state a compiled function watches, and when it runs eagerly instead."""

import datetime
import functools
import gc
import inspect
import operator
import random
import sys
import time
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from graph_kit import agree, graph_runs, no_warnings, randn, replays
from plait import nn
from plait.testing import assert_close


class Settings:
    shared = 2

    def __init__(self):
        self.own = 2
        self.nested = {"list": [types.SimpleNamespace(value=2)]}
        self.array = np.full(1, 2.0)
        self.tensor = plait.tensor(2.0)
        self.flags = set()
        self.slotted = Slotted()

    @property
    def derived(self):
        return self.own + 1

    def method(self):
        return 2


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 2


@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("s.own", "s.own = 3"),
        ("s.own", "s.own = 2.5"),
        ("s.derived", "s.own = 3"),
        ("s.shared", "type(s).shared = 3"),
        ("s.shared", "s.shared = 3"),
        ("s.method()", "s.method = lambda: 3"),
        ("s.method()", "type(s).method = lambda self: 3"),
        ("s.nested['list'][0].value", "s.nested['list'][0].value = 3"),
        ("len(s.nested['list'])", "s.nested['list'].append(1)"),
        ("len(s.flags)", "s.flags.add(1)"),
        ("s.slotted.value", "s.slotted.value = 3"),
        ("getattr(s, 'own')", "s.own = 3"),
        ("getattr(s, 'later', 2)", "s.later = 3"),
        ("float(s.array[0])", "s.array[0] = 3"),
        ("plait.tensor(s.array)", "s.array[0] = 3"),
        ("plait.from_numpy(s.array)", "s.array[0] = 3"),
        ("s.tensor", "s.tensor = plait.tensor(3.0)"),
        ("s.tensor", "s.tensor += 1"),
        ("s.tensor.dim()", "s.tensor.unsqueeze_(0)"),
        ("number", "number = 3"),
        ("helper()", "number = 3"),
        ("helper()", "helper = lambda: 3"),
        ("module.FACTOR", "module.FACTOR = 3"),
        ("partial()", "s.own = 3"),
        ("plait.ones(()).element_size()", "plait.set_default_dtype(plait.float64)"),
    ],
)
def test_a_change_is_seen(read, change):
    def scenario(compile):
        s = type("Own", (Settings,), {"shared": 2})()
        scope = {"__name__": "user", "plait": plait, "s": s, "number": 2}
        scope["module"] = types.ModuleType("config")
        scope["module"].FACTOR = 2
        scope["partial"] = functools.partial(lambda settings: settings.own, s)
        scope["helper"] = eval("lambda: number", scope)
        function, x = compile(eval(f"lambda x: x * ({read})", scope)), randn(2)
        seen = [function(x), function(x)]
        try:
            exec(change, scope)
            seen += [function(x), function(x)]
        finally:
            plait.set_default_dtype(plait.float32)
        assert not plait.equal(seen[0], seen[-1])
        return seen

    agree(scenario, graphs=2)


def test_a_closure_and_an_object_given_as_an_argument_are_watched():
    shift, settings, x = 1, Settings(), randn(2)
    function = plait.compile(lambda x, s: x * s.own + shift)
    function(x, settings)
    shift = 2
    assert_close(function(x, settings), x * 2 + 2)
    settings.own = 3
    assert_close(function(x, settings), x * 3 + 2)


def test_state_that_the_function_does_not_use_may_change():
    class Trainer:
        def __init__(self):
            self.weight = randn(2, requires_grad=True)
            self.optimizer = plait.optim.SGD([self.weight], 0.1)
            self.step, self.losses, self.rate = 0, [], float("0.5")

        def train(self, x):
            self.optimizer.zero_grad()
            (x * self.weight * self.rate).sum().backward()
            self.optimizer.step()

    trainer = Trainer()
    train = plait.compile(trainer.train)
    train(randn(2))
    trainer.step += 1
    trainer.losses.append(1)
    trainer.rate = float("0.5")
    replays(train, randn(2))


def test_an_option_that_python_reads_is_watched():
    def scenario(compile):
        w = randn(2, requires_grad=True)
        optimizer = plait.optim.SGD([w], 0.1)
        scaled = compile(lambda x: x * optimizer.param_groups[0]["lr"])
        seen = [scaled(randn(2)) for _ in range(2)]
        optimizer.param_groups[0]["lr"] = 3
        return seen, scaled(randn(2))

    agree(scenario)


def test_state_that_is_made_on_the_first_call():
    class Lazy(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = x.detach().clone()
            return x + self.table

    def scenario(compile):
        module = compile(Lazy())
        return [module(randn(2)) for _ in range(4)]

    agree(scenario, graphs=2)


def test_reading_a_value_warns_once_and_repeats_nothing():
    calls, total = [], plait.zeros(())

    def function(x):
        calls.append(None)
        total.add_(1)
        return x * 2 if x.sum() > 0 else -x

    line = inspect.getsourcelines(function)[1] + 3
    compiled = plait.compile(function)
    with pytest.warns(
        UserWarning, match=rf"reads a tensor's values \(.*state.py, line {line}\)"
    ) as seen:
        results = [compiled(plait.full((n,), v)) for n, v in [(1, 1.0), (1, -3.0), (2, 2.0)]]
    assert [(warning.filename, warning.lineno) for warning in seen] == [(__file__, line)]
    assert [y.tolist() for y in results] == [[2], [3], [4, 4]]
    assert len(calls) == total.item() == 3
    with pytest.raises(RuntimeError, match=f"fullgraph=True.*line {line}"):
        plait.compile(function, fullgraph=True)(plait.ones(1))
    assert not plait.compiler.is_compiling()
    assert sys.getprofile() is None


def scope():
    weight = randn(3, requires_grad=True)
    hooked = randn(3, requires_grad=True)
    hooked.register_hook(lambda grad: grad * 2)
    state = types.SimpleNamespace(count=0, hidden=randn(3), log=[], items=iter(range(99)))
    random.seed(0), np.random.seed(0)
    rng, large = np.random.default_rng(0), np.ones(200_000)
    optimizer = plait.optim.SGD([weight], 0.1)
    schedule = plait.optim.lr_scheduler.StepLR(optimizer, 1)
    optimizer.step()

    now, pool = datetime.datetime.now, ThreadPoolExecutor(1)

    def caught(function, x):
        try:
            return function()
        except IndexError:
            return x

    return locals() | {"__name__": "user", "plait": plait, "np": np, "random": random, "time": time}


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("return x * x.sum().item()", "reads a tensor's values"),
        ("return x[x > 0]", "reads a tensor's values"),
        ("return x.add(1, alpha=x[0])", "reads a tensor's values"),
        ("return x * len(str(x))", "reads a tensor's values"),
        ("return plait.from_numpy(x.numpy() * 2)", "hands a tensor's memory"),
        ("plait.manual_seed(1); return x + plait.rand(3)", "seeds a random generator"),
        ("return x * random.random()", "draws random numbers"),
        ("return x * random.randint(1, 99)", "draws random numbers"),
        ("return x * np.random.rand()", "draws random numbers"),
        ("return x * rng.normal()", "draws random numbers"),
        ("return x * (time.time() > 0)", "reads the clock"),
        ("return x * (now().year > 0)", "reads the clock"),
        ("return pool.submit(abs, x).result()", "another thread"),
        ("return x * next(state.items)", "uses the iterator `state.items`"),
        ("return x * float(large[0])", "too large to watch"),
        ("state.count += 1; return x * state.count", "changes `state.count` in each call"),
        ("state.hidden = state.hidden + x; return state.hidden", "changes `state.hidden`"),
        ("state.log.append(x * 2); return x", "keeps a new tensor in `state.log`"),
        ("schedule.step(); return x * optimizer.param_groups[0]['lr']", "a scheduler's rates"),
        ("return x * schedule.get_lr()[0]", "a scheduler's rates"),
        ("optimizer.param_groups[0]['lr'] /= 2; optimizer.step(); return x", "changes `"),
        ("(x * hooked).sum().backward(); return hooked.grad * 1", "gradient hook"),
        ("y = x * weight; y.register_hook(abs); return y", "leaves a gradient hook"),
        ("return x.mul_(weight)", "autograd must follow"),
        ("return caught(lambda: x[x.long() + 9], x)", "catches an error"),
        ("return plait.compiler.disable(abs)(x)", "plait.compiler.disable"),
        (
            "from plait.utils.checkpoint import checkpoint; "
            "return checkpoint(plait.sin, x * weight, use_reentrant=False)",
            "random generator's state",
        ),
    ],
)
def test_what_cannot_be_a_graph_runs_eagerly(body, reason):
    def run(compile):
        plait.manual_seed(0)
        variables = scope()
        exec(f"def function(x): {body}", variables)
        function = compile(variables["function"])
        return [function(randn(3)) for _ in range(6)], variables["state"].log

    with pytest.warns(UserWarning, match=f"runs eagerly, because it .*{reason}") as seen:
        results = run(plait.compile)
    assert len(seen) == 1
    assert_close(results, run(lambda function: function))
    with pytest.raises(RuntimeError, match=f"fullgraph=True, but function .*{reason}"):
        run(plait.compile(fullgraph=True))


def test_arguments_and_results_that_a_graph_cannot_have():
    cyclic = []
    cyclic.append(cyclic)
    for function, argument, reason in [
        (plait.tensor, np.ones(2), "NumPy array"),
        (len, cyclic, "nested over 100 deep"),
        (lambda items: items.append(1), [], "changes a container"),
        (
            lambda x: types.SimpleNamespace(x=x),
            randn(1),
            "returns an object of type SimpleNamespace",
        ),
        (
            lambda y: y.sum().backward(),
            randn(1, requires_grad=True) * 2,
            "computed before the call",
        ),
    ]:
        with pytest.warns(UserWarning, match=reason):
            plait.compile(function)(argument)


def test_a_counter_that_is_only_written_runs_while_tracing_and_says_so():
    calls = 0

    @plait.compile(fullgraph=True)
    def function(x):
        nonlocal calls
        calls += 1
        return x + plait.compiler.is_compiling()

    with pytest.warns(UserWarning, match="changes `calls` only when it is traced") as seen:
        results = [function(plait.zeros(n)) for n in (1, 1, 2, 2)]
    assert (calls, len(seen), results[1].tolist()) == (2, 1, [1])


def test_constants_may_be_read():
    def scenario(compile):
        function = compile(lambda x: x * plait.tensor([2.0, 3.0]).square().sum().item())
        return [function(randn(2)) for _ in range(2)]

    agree(scenario)


def test_the_cache_is_bounded():
    function = plait.compile(lambda x: x * 2, recompile_limit=2)
    sizes = [1, 2, 1, 3, 1, 2]
    assert [graph_runs(lambda n=n: function(randn(n)))[0] for n in sizes] == [0, 0, 1, 0, 1, 0]
    plait.compiler.reset()
    assert graph_runs(lambda: function(randn(2)))[0] == 0


def test_an_argument_that_changes_in_every_call_is_pointed_out():
    function, x = plait.compile(lambda x, k: x * k), randn(2)
    with pytest.warns(UserWarning, match="Python arguments changed in each of 64 calls") as seen:
        assert_close([function(x, k) for k in range(100)], [x * k for k in range(100)])
    assert len(seen) == 1


def test_an_error_leaves_no_trace_behind():
    function = plait.compile(lambda a, b: a @ b)
    with no_warnings(), pytest.raises(RuntimeError, match="cannot be multiplied"):
        function(randn(2, 3), randn(2, 3))
    assert not plait.compiler.is_compiling()
    function(randn(2, 3), randn(3, 2))
    replays(function, randn(2, 3), randn(3, 2))


def test_a_model_that_holds_its_compiled_step_is_freed():
    model = nn.Linear(2, 2)
    model.step = plait.compile(model.forward)
    x = plait.ones(2)
    model.step(x), model.step(x)
    references = [weakref.ref(model), weakref.ref(x)]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_options_that_a_step_sets_are_not_frozen():
    def set_rate(group, optimizer, rate):
        group["lr"] = rate
        optimizer.step()

    def set_and_restore(group, optimizer, rate):
        before, group["lr"] = group["lr"], rate
        optimizer.step()
        group["lr"] = before

    def decay(group, optimizer, rate):
        optimizer.step()
        group["lr"] *= rate

    for update in (set_rate, set_and_restore, decay):
        outcomes = []
        for wrap in (lambda function: function, plait.compile):
            weight = plait.zeros(1, requires_grad=True)
            weight.grad = plait.ones(1)
            optimizer = plait.optim.SGD([weight], 1.0)
            step = wrap(functools.partial(update, optimizer.param_groups[0], optimizer))
            with warnings.catch_warnings(action="ignore"):
                for rate in (1.0, 1.0, 0.5, 0.5, 1.0, 1.0, 0.5):
                    step(rate)
            outcomes.append(weight.item())
        assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize(
    ("read", "change"),
    [
        ("(lambda scale: scale)(**vars(settings))", "settings.scale = 3"),
        ("operator.attrgetter('scale')(settings)", "settings.scale = 3"),
        ("getattr(weight, 'scale', 2)", "weight.scale = 3"),
        ("getattr(module, 'later', 2)", "module.later = 3"),
        ("imported()", "module.scale = 3"),
        ("weak().scale", "holder.scale = 3"),
        ("next(iter(keyed)).scale", "holder.scale = 3"),
        ("view['scale']", "table['scale'] = 3"),
        ("defaulted()", "defaulted.__defaults__ = (3,)"),
        ("defaulted()", "defaulted.__code__ = (lambda scale=0: 3).__code__"),
    ],
)
def test_a_change_is_seen_by_an_indirect_path(read, change, monkeypatch):
    module, holder, table = (
        types.ModuleType("settings_module"),
        type("Holder", (), {})(),
        {"scale": 2},
    )
    module.scale = holder.scale = 2
    monkeypatch.setitem(sys.modules, module.__name__, module)
    variables = {
        "__name__": "user",
        "settings": types.SimpleNamespace(scale=2),
        "weight": plait.ones(1),
        "weak": weakref.ref(holder),
        "keyed": {holder: 0},
        "view": types.MappingProxyType(table),
        "operator": operator,
    } | {"module": module, "holder": holder, "table": table}
    exec("def defaulted(scale=2): return scale", variables)
    exec("def imported():\n from settings_module import scale\n return scale", variables)
    function = plait.compile(eval(f"lambda x: x * {read}", variables), fullgraph=True)
    function(plait.ones(()))
    assert replays(function, plait.ones(())).item() == 2
    exec(change, variables)
    assert function(plait.ones(())).item() == 3


def test_the_identity_and_the_attributes_of_arguments_count():
    a, b = plait.ones(()), plait.ones(())
    totals = {a: plait.zeros(()), b: plait.zeros(())}
    add = plait.compile(lambda x: totals[x].add_(x), fullgraph=True)
    pick = plait.compile(lambda x: x * 2 if x is b else x * 3, fullgraph=True)
    for x in (a, a, b):
        add(x)
    assert [total.item() for total in totals.values()] == [2, 1]
    assert [pick(x).item() for x in (a, a, b)] == [3, 3, 2]
    scale = plait.compile(lambda x: x * getattr(x, "scale", 1), fullgraph=True)
    b.scale = 5
    assert [scale(x).item() for x in (a, a, b, b, a)] == [1, 1, 5, 5, 1]


def test_a_backward_hook_behind_a_result_runs_eagerly_and_once():
    model, seen = plait.nn.Linear(2, 2), []
    model.register_full_backward_hook(lambda module, inputs, outputs: seen.append(outputs[0]))
    compiled, x = plait.compile(model), plait.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="backward hook"):
        compiled(x)
    assert not seen
    for factor in (1, 2):
        (compiled(x) * factor).sum().backward()
    assert [grad.tolist() for grad in seen] == [[1, 1], [2, 2]]


def test_a_step_may_switch_its_model_to_training_once_an_epoch():
    model = plait.nn.Dropout(1.0)
    step = plait.compile(lambda x: model.train()(x * 2), fullgraph=True)
    for _ in range(5):
        assert [step(plait.ones(())).item() for _ in range(3)] == [0] * 3
        model.eval()


def test_what_the_garbage_collector_runs_is_not_the_functions_doing():
    times = []

    def function(x):
        gc.collect()
        return x * 2

    def late(x):
        return function(x) * (time.time() > 0)

    gc.callbacks.append(lambda phase, info: times.append(time.perf_counter()))
    installed = list(gc.callbacks)
    try:
        assert plait.trace(function, plait.ones(2))(plait.ones(2)).tolist() == [2, 2]
        with pytest.raises(RuntimeError, match="reads the clock"):
            plait.trace(late, plait.ones(2))
        assert times and gc.callbacks == installed
    finally:
        gc.callbacks.pop()


def test_a_collection_may_come_at_any_moment_of_a_trace():
    thresholds = gc.get_threshold()
    gc.callbacks.append(lambda phase, info: time.perf_counter())
    gc.set_threshold(1, 10**6, 10**6)
    try:
        assert plait.trace(lambda x: x * 2, plait.ones(2))(plait.ones(2)).tolist() == [2, 2]
    finally:
        gc.set_threshold(*thresholds)
        gc.callbacks.pop()
