"""Compiled functions do to tensors what they do in eager mode."""

import copy
import dataclasses
import pickle
import threading
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from graph_kit import agree, batch, randn, replays, small_net, snapshot, training_step
from plait import nn, optim
from plait.nn import functional as F
from plait.testing import assert_close

OPTIMIZERS = {
    "sgd": lambda p: optim.SGD(p, 0.1),
    "nesterov": lambda p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.01, nesterov=True),
    "dampened": lambda p: optim.SGD(p, 0.1, momentum=0.9, dampening=0.5),
    "adam": lambda p: optim.Adam(p, 0.01, eps=1e-3, weight_decay=0.1, amsgrad=True),
    "adamw": lambda p: optim.AdamW(p, plait.tensor(0.01), eps=1e-3),
    "rmsprop": lambda p: optim.RMSprop(p, eps=1e-3, momentum=0.5, centered=True),
    "adagrad": lambda p: optim.Adagrad(p, eps=1e-3, lr_decay=0.1),
    "adadelta": optim.Adadelta,
    "adamax": lambda p: optim.Adamax(p, eps=1e-3),
    "nadam": lambda p: optim.NAdam(p, eps=1e-3),
    "radam": lambda p: optim.RAdam(p, eps=1e-3),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_under_a_schedule(name):
    def scenario(compile):
        model = small_net()
        optimizer = OPTIMIZERS[name](model.parameters())
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
        step, seen = compile(training_step(model, optimizer)), []
        for _ in range(9):
            seen.append((step(*batch()), snapshot(model, optimizer)))
            schedule.step()
        return seen, plait.get_rng_state()

    agree(scenario, graphs=7, tolerance=1e-10)


def test_a_cycling_momentum_is_not_taken_for_a_batch_norms():
    def scenario(compile):
        model = small_net()
        assert any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
        optimizer = optim.SGD(model.parameters(), momentum=0.9)
        schedule = optim.lr_scheduler.OneCycleLR(optimizer, 0.1, 9)
        step, seen = compile(training_step(model, optimizer)), []
        for _ in range(6):
            seen.append((step(*batch()), snapshot(model, optimizer)))
            schedule.step()
        return seen

    agree(scenario, graphs=4, tolerance=1e-10)


def test_options_and_modes_that_change_between_steps():
    def scenario(compile):
        model = small_net()
        optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.9)
        step, group = compile(training_step(model, optimizer)), optimizer.param_groups[0]
        step(*batch())
        saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
        changes = [
            lambda: group.update(momentum=0.5, lr=0),
            lambda: group.update(weight_decay=0.1, lr=0.2),
            lambda: group.update(maximize=True),
            model.eval,
            model.train,
            lambda: model[0].requires_grad_(False),
            lambda: setattr(model[5], "p", 0.5),
            lambda: setattr(model[1], "momentum", 0.5),
            lambda: model.load_state_dict(saved[0]),
            lambda: optimizer.load_state_dict(saved[1]),
            lambda: model.to(memory_format=plait.channels_last),
            lambda: setattr(model[6].weight, "data", randn(3, 16)),
            lambda: model.__setitem__(2, nn.Tanh()),
            lambda: model.append(nn.Linear(3, 3).double()),
            lambda: optimizer.add_param_group({"params": model[7].parameters()}),
            lambda: model[2].register_forward_hook(lambda module, args, output: output * 2),
            lambda: model.load_state_dict(copy.deepcopy(model.state_dict()), assign=True),
        ]
        seen = []
        for change in changes:
            change()
            seen += [(step(*batch()), snapshot(model, optimizer)) for _ in range(3)]
        return seen

    agree(scenario, graphs=30, tolerance=1e-9)


def test_gradients_accumulate_and_are_clipped():
    def scenario(compile):
        model = small_net()
        optimizer = optim.SGD(model.parameters(), 0.1)

        @compile
        def accumulate(x, y, applies):
            F.cross_entropy(model(x), y).backward()
            if applies:
                norm = nn.utils.clip_grad_norm_(model.parameters(), 4.0, error_if_nonfinite=True)
                optimizer.step()
                optimizer.zero_grad(set_to_none=applies == 1)
                return norm

        return [(accumulate(*batch(), n), snapshot(model)) for n in [0, 0, 1, 0, 2] * 3]

    agree(scenario, graphs=10)


def test_updates_written_by_hand():
    def scenario(compile):
        w, b, average = randn(3, requires_grad=True), randn(3, requires_grad=True), randn(3)

        @compile
        def step(x):
            ((x * w + b) ** 2).sum().backward()
            w.data = w.data - 0.1 * w.grad
            b.data -= 0.1 * b.grad
            w.grad = None
            b.grad.zero_()
            average.lerp_(w.detach(), 0.5)

        return [(step(randn(3)), w.clone(), b.clone(), average.clone()) for _ in range(5)]

    agree(scenario, graphs=3)


def test_a_kept_result_or_gradient_is_not_overwritten():
    w = randn(300, requires_grad=True)

    @plait.compile(fullgraph=True)
    def step(x):
        w.grad = None
        y = (x * w).sin()
        y.sum().backward()
        return y.detach(), plait.tensor([1.0, 2.0]), plait.zeros(2)

    inputs = [randn(300) for _ in range(4)]
    kept = []
    for x in inputs:
        y, literal, zeros = step(x)
        kept.append((y, w.grad))
        assert (literal.tolist(), zeros.tolist()) == ([1, 2], [0, 0])
        literal += 1
        zeros += 1
    assert_close(kept, [((x * w).sin(), x * (x * w).cos()) for x in inputs])


def test_a_model_that_is_differentiated_outside():
    def scenario(compile):
        model = small_net()
        optimizer = optim.SGD(model.parameters(), 0.1)
        compiled, seen = compile(model), []
        for _ in range(4):
            x, y = batch()
            x.requires_grad_()
            # Two calls are alive at once, and the second takes a result with a history.
            loss = F.cross_entropy(compiled(x), y) + compiled(x * 2).sum()
            optimizer.zero_grad()
            loss.backward(retain_graph=True)
            loss.backward()
            optimizer.step()
            with plait.no_grad():
                seen.append((loss, x.grad, compiled.eval()(x), snapshot(model)))
            compiled.train()
        return seen

    agree(scenario, graphs=20, tolerance=1e-10)


def test_attention_drops_the_same_weights_in_its_backward_pass():
    def scenario(compile):
        attend = compile(lambda q: F.scaled_dot_product_attention(q, q, q, dropout_p=0.5))
        inputs = [randn(2, 2, 9, 8, requires_grad=True) for _ in range(3)]
        results = [attend(q) for q in inputs]
        return results, plait.autograd.grad(sum(y.sin().sum() for y in results), inputs)

    agree(scenario, graphs=4)


def test_a_result_without_a_gradient_adds_nothing():
    def scenario(compile):
        a, b = randn(300, requires_grad=True), randn(300, requires_grad=True)
        heads = compile(lambda x: (x * a, (x * 0).log() * b))
        seen = []
        for _ in range(3):
            x = randn(300, requires_grad=True)
            heads(x)[0].sum().backward()
            seen.append((x.grad, a.grad.clone(), b.grad))
        return seen

    agree(scenario, graphs=5)


def test_arguments_that_depend_on_each_other_count_once():
    def scenario(compile):
        product, seen = compile(lambda a, b: a * b), []
        for _ in range(3):
            x = randn(300, requires_grad=True)
            x.register_hook(lambda grad: seen.append(grad.clone()))
            y = x.exp()
            product(y, y.sin()).sum().backward()
        return seen

    agree(scenario, graphs=5)


def test_a_custom_function_and_a_gradient_penalty():
    class Reversed(plait.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return -grad * ctx.saved_tensors[0]

    def scenario(compile):
        w = randn(300, requires_grad=True)

        @compile
        def penalty(x):
            (slope,) = plait.autograd.grad(
                (x.requires_grad_() * w).tanh().sum(), x, create_graph=True
            )
            return slope.square().sum(), plait.autograd.grad(Reversed.apply(x).sum(), x)

        inputs = [randn(300) for _ in range(3)]
        results = [penalty(x) for x in inputs]
        return [
            (plait.autograd.grad(total, [w, x]), custom)
            for (total, custom), x in zip(results, inputs, strict=True)
        ]

    agree(scenario, graphs=5)


def test_what_a_backward_pass_through_a_result_refuses():
    w = randn(3, requires_grad=True)
    forward = plait.compile(lambda x: (x * w).exp())
    step = plait.compile(lambda x: (loss := (x * w).exp().sum(), loss.backward())[0])
    for _ in range(3):
        w.grad = None
        with pytest.raises(RuntimeError, match="second time"):
            step(randn(3)).backward()
        x = randn(3)
        y = forward(x)
        x.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_a_write_in_a_graph_spoils_what_eager_has_saved():
    double = plait.compile(lambda x: x.mul_(2), fullgraph=True)
    for _ in range(2):
        x = randn(3)
        y = x * randn(3, requires_grad=True)
        assert double(x) is x
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


def test_writes_through_views_and_arguments_that_share_memory():
    def scenario(compile):
        @compile
        def shuffle(a, b):
            a[1:].add_(b[:-1])
            return a[::2], b * 2, b.t()

        seen = []
        for _ in range(2):
            x, y = randn(9, 2), randn(9, 2)
            for a, b in [(x[:4], y[:4]), (x[5:], y[2:6]), (x[:4], x[:4]), (x[:4], x[1:5]),
                         (x[3:7], x[2:6]), (x[:4], x[4:8]), (y, y), (x, y)]:  # fmt: skip
                results = shuffle(a, b)
                results[0].neg_()
                results[2][0] += 1
                seen.append([t.clone() for t in (*results, x, y)])
        return seen

    agree(scenario, graphs=10)


def test_a_tensor_that_is_both_an_argument_and_held():
    def scenario(compile):
        held = randn(3)
        add = compile(lambda x: x + held)
        return [add(x) for x in (held, held, randn(3), randn(3), held)]

    agree(scenario, graphs=3)


def test_batches_cut_from_one_tensor_share_a_graph():
    data, double = randn(60, 400), plait.compile(lambda x: x[1] * 2)
    plait.compiler.reset()
    for batch_of_two in data.split(2):
        assert_close(replays(double, batch_of_two), batch_of_two[1] * 2)
    assert plait._C._graph_cache_counts()["built"] <= 2


def test_a_position_in_a_storage_is_part_of_the_graph():
    def scenario(compile):
        data, peek = randn(8), compile(lambda x: x.as_strided((2,), (1,), 3) * 2)
        return [peek(data[start : start + 5]) for start in (1, 2, 1, 2)]

    agree(scenario, graphs=2)


def test_random_numbers_come_from_their_generators():
    def scenario(compile):
        own = plait.Generator().manual_seed(0)

        @compile
        def draw(x):
            plait.rand(3)  # unused, but it counts
            return (
                F.dropout(x),
                plait.randn(3, generator=own),
                plait.randperm(9),
                x.abs().multinomial(2),
            )

        seen = [draw(randn(20)) for _ in range(3)]
        plait.manual_seed(7)
        return seen, draw(randn(20)), own.get_state()

    agree(scenario, graphs=3)


def test_checks_on_values_are_made_in_the_graph():
    loss = plait.compile(F.binary_cross_entropy, fullgraph=True)
    pick = plait.compile(lambda x, index: x[index], fullgraph=True)
    half = plait.full((3,), 0.5)
    loss(half, half.clone()), pick(half, plait.tensor([0]))
    with pytest.raises(RuntimeError, match=r"between 0 and 1, but got 1\.5"):
        loss(half + 1, half)
    with pytest.raises(IndexError, match="7"):
        pick(half, plait.tensor([7]))
    assert replays(pick, half, plait.tensor([2])).tolist() == [0.5]


Pair = namedtuple("Pair", "first second")


@dataclasses.dataclass(frozen=True)
class Sample:
    values: plait.Tensor
    scale: float


def test_nested_arguments_and_results():
    @plait.compile(fullgraph=True)
    def nest(items, sample, *, named):
        total = items[0] + items[1]["a"].second * sample.scale + sample.values[named["part"]]
        return OrderedDict(x=[total, total], y=Pair(Sample(-total, 2), None), z=total.max(0), n=3)

    for _ in range(2):
        a, b, c = randn(2), randn(2), randn(4)
        result = nest((a, {"a": Pair("text", b)}), Sample(c, 0.5), named={"part": slice(1, 3)})
        total = a + b * 0.5 + c[1:3]
        assert list(result) == ["x", "y", "z", "n"]
        assert result["x"][0] is result["x"][1]
        assert_close([result["x"][0], result["y"].first.values], [total, -total])
        assert (result["y"].first.scale, result["n"], result["z"].indices) == (2, 3, total.argmax())


def test_each_kind_of_argument_gets_its_own_graph():
    def scenario(compile):
        function = compile(lambda x, k: (plait.ones(1) @ plait.ones(1, 1), 1 / (x * k)))
        ints = plait.arange(1, 5)
        cases = [(ints, k) for k in (1, 1.0, True, 0.0, -0.0, 2**60 + 1, np.float32(2))]
        cases += [(x, 2) for x in (ints.double(), ints[::2], ints.view(2, 2), ints.view(2, 2).t())]
        seen = []
        for case in cases * 2:
            with plait.autocast("cpu"):
                seen.append(function(*case))
            seen.append(function(*case))
        return seen

    agree(scenario, graphs=22)


def test_mixed_precision_rounds_as_in_eager():
    def scenario(compile):
        model = nn.Sequential(nn.Linear(20, 20), nn.GELU(), nn.Linear(20, 20))
        optimizer = optim.SGD(model.parameters(), 0.1)

        @compile
        def step(x):
            optimizer.zero_grad()
            with plait.autocast("cpu"):
                loss = (model(model(x)) * 3 + 1).sin().float().mean()
            loss.backward()
            optimizer.step()
            return loss

        return [step(plait.randn(30, 20)) for _ in range(4)], snapshot(model)

    agree(scenario, graphs=3, tolerance=1e-6)


def test_a_compiled_module_is_the_module():
    model = small_net().eval()
    compiled = plait.compile(model)
    assert isinstance(compiled, nn.Sequential)
    assert compiled._orig_mod is model
    assert list(compiled.state_dict()) == list(model.state_dict())
    assert type(compiled[:2]) is nn.Sequential
    x, _ = batch()
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert twin[0].weight is not model[0].weight
        twin(x)
        assert_close(replays(twin, x), model(x))


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    @plait.compile(fullgraph=True)
    def forward(self, x):
        return x * self.scale


def test_a_decorated_method_serves_each_instance():
    modules, x = [Scaled(2), Scaled(3)], randn(2)
    assert_close([module(x) for module in modules], [x * 2, x * 3])
    assert_close([replays(module, x) for module in modules], [x * 2, x * 3])
    assert Scaled.forward.__name__ == "forward"


def test_a_compiled_function_within_another_joins_its_graph():
    inner = Scaled(2)
    outer, x = plait.compile(lambda x: inner(x) + 1, fullgraph=True), randn(2)
    outer(x)
    assert_close(replays(outer, x), x * 2 + 1)
    inner.scale = 5
    assert_close(outer(x), x * 5 + 1)


def test_threads_share_a_compiled_function():
    w = randn(200, 200)
    function = plait.compile(lambda x: ((x @ w).tanh() @ w).sum(0))
    barrier = threading.Barrier(4)

    def work(x):
        barrier.wait()
        return [function(x) for _ in range(20)]

    inputs = [randn(100, 200) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for x, results in zip(inputs, pool.map(work, inputs), strict=True):
            assert_close(results, [((x @ w).tanh() @ w).sum(0)] * 20)


@plait.compile(fullgraph=True)
def standardized(x):
    return ((x - x.mean()).stop_fuse() * 2).tanh()


class Standardizing(plait.utils.data.Dataset):
    def __len__(self):
        return 24

    def __getitem__(self, index):
        return standardized(plait.arange(40_000.0).add_(index).sin())


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataset_calls_a_compiled_function_in_workers(method):
    dataset = Standardizing()
    expected = plait.stack([dataset[i] for i in range(len(dataset))])
    loader = plait.utils.data.DataLoader(dataset, 2, num_workers=4, multiprocessing_context=method)
    assert plait.equal(plait.cat(list(loader)), expected)
    assert pickle.loads(pickle.dumps(standardized)) is standardized


def test_a_call_keeps_no_memory_but_its_results():
    x = randn(1 << 16)
    function = plait.compile(lambda x: (x.sin().stop_fuse() + 1).stop_fuse().cumsum(0))
    before = plait.cpu.memory_stats()["allocated_bytes"]
    function(x), function(x)
    plait.cpu.reset_peak_memory_stats()
    result = function(x)
    after = plait.cpu.memory_stats()
    assert after["allocated_bytes"] - before == result.nbytes
    assert after["peak_allocated_bytes"] - before <= 2 * result.nbytes


def test_arguments_of_compile():
    assert plait.compile(abs, disable=True) is plait.compile(abs, backend="eager") is abs
    for options, error in [
        ({"backend": "tvm"}, ValueError),
        ({"mode": "fast"}, ValueError),
        ({"recompile_limit": 0}, ValueError),
        ({"options": {"max_autotune": True}}, NotImplementedError),
    ]:
        with pytest.raises(error, match="compile: expected"):
            plait.compile(abs, **options)
    with pytest.raises(TypeError, match="expected a function or a module"):
        plait.compile(3)
