"""`library.custom_op`, against PyTorch's running the same definitions."""

import copy
import functools
import gc
import pickle
import types
import weakref
from collections.abc import Sequence

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, random_array
from plait import Tensor
from plait.library import custom_op


@functools.cache
def ops(fw):
    """The same ops in either framework. Their kernels hide their work in NumPy."""
    tensor, define = fw.Tensor, fw.library.custom_op

    def wrap(array):
        return fw.from_numpy(np.array(array))

    @define("tests::wave", mutates_args=())
    def wave(x: tensor, y: tensor, scale: float = 2.0, *, shift: int = 0) -> tensor:
        return wrap(np.sin(x.detach().numpy() * scale) * y.detach().numpy() + shift)

    def save_wave(ctx, inputs, keyword_only_inputs, output):
        x, y, ctx.scale = inputs
        ctx.shift = keyword_only_inputs["shift"]
        ctx.save_for_backward(x, y, output)

    def wave_backward(ctx, grad):
        x, y, output = ctx.saved_tensors
        return grad * y * ctx.scale * (x * ctx.scale).cos(), grad * (output - ctx.shift) / y, None

    wave.register_fake(lambda x, y, scale=2.0, *, shift=0: fw.empty_like(x * y))
    wave.register_autograd(wave_backward, setup_context=save_wave)

    @define("tests::ordered", mutates_args=())
    def ordered(x: tensor) -> tuple[tensor, tensor]:
        return wrap(np.sort(x.detach().numpy())), wrap(np.argsort(x.detach().numpy()))

    ordered.register_autograd(
        lambda ctx, grad, _: fw.zeros_like(grad).scatter(-1, *ctx.saved_tensors, grad),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output[1]),
    )

    @define("tests::scaled", mutates_args=())
    def scaled(xs: Sequence[tensor], factors: list[int], bias: tensor | None) -> list[tensor]:
        offset = 0 if bias is None else bias.detach().numpy()
        return [wrap(x.detach().numpy() * k + offset) for x, k in zip(xs, factors, strict=True)]

    def scaled_backward(ctx, grads):
        parts = [grad * k for grad, k in zip(grads, ctx.factors, strict=True)]
        return parts, None, sum(grads) if ctx.has_bias else None

    def save_scaled(ctx, inputs, output):
        ctx.factors, ctx.has_bias = inputs[1], inputs[2] is not None

    scaled.register_fake(lambda xs, factors, bias: [fw.empty_like(x) for x in xs])
    scaled.register_autograd(scaled_backward, setup_context=save_scaled)

    @define("tests::add_into", mutates_args={"total"})
    def add_into(total: tensor, x: tensor) -> None:
        total.numpy()[...] += x.numpy()

    return types.SimpleNamespace(wave=wave, ordered=ordered, scaled=scaled, add_into=add_into)


def accumulate(fw, x, y):
    total = x.detach() * 2
    ops(fw).add_into(total[..., 1:], y.detach()[..., 1:])
    return total * x


PROGRAMS = {
    "defaults": lambda fw, x, y: ops(fw).wave(x, y),
    "keywords": lambda fw, x, y: ops(fw).wave(y=y, x=x.exp(), scale=3, shift=1) * x,
    "broadcast": lambda fw, x, y: ops(fw).wave(x, y[0]) + y,
    "transposed": lambda fw, x, y: ops(fw).wave(x.T, y.T).T * 2,
    "by name": lambda fw, x, y: ops(fw) and fw.ops.tests.wave.default(x, y, 0.5),
    "lists": lambda fw, x, y: fw.cat(ops(fw).scaled((x, y), [2, 3], None)),
    "optional": lambda fw, x, y: ops(fw).scaled([x, x * y], (2, 3), y)[1],
    "mutation": accumulate,
}
WITHOUT_FAKE = {"without fake": lambda fw, x, y: ops(fw).ordered(x * y)[0]}
X, Y = random_array((3, 4), "float64"), random_array((3, 4), "float64", 1)


def programs(table):
    return pytest.mark.parametrize("program", table.values(), ids=table)


def leaves(fw):
    return [fw.tensor(array, requires_grad=True) for array in (X, Y)]


def with_gradients(fw, function, inputs):
    result = function(*inputs)
    return result, fw.autograd.grad((result**2).sum(), inputs, materialize_grads=True)


@programs(PROGRAMS | WITHOUT_FAKE)
def test_values_and_two_derivatives(program):
    compare(program, X, Y, order=2)


@programs(PROGRAMS)
def test_meta(program):
    results = [program(fw, *[x.to("meta") for x in leaves(fw)]) for fw in (plait, torch)]
    assert len({(tuple(y.shape), y.stride(), y.is_meta, y.requires_grad) for y in results}) == 1


@programs(PROGRAMS)
@pytest.mark.parametrize("how", ["compile", "step", "trace", "decompose"])
def test_graphs(program, how):
    ops(plait)
    forward = functools.partial(program, plait)
    if how == "compile":
        run = functools.partial(with_gradients, plait, plait.compile(forward, fullgraph=True))
    elif how == "step":
        run = plait.compile(functools.partial(with_gradients, plait, forward), fullgraph=True)
    else:
        graph = plait.trace(forward, *leaves(plait))
        graph = graph.decompose() if how == "decompose" else graph
        run = functools.partial(with_gradients, plait, graph)
    for factor in (1, 2, 3):
        ours, theirs = (
            [(x * factor).detach().requires_grad_() for x in leaves(fw)] for fw in (plait, torch)
        )
        assert_same(run(ours), with_gradients(torch, functools.partial(program, torch), theirs))


@programs(PROGRAMS | WITHOUT_FAKE)
@pytest.mark.parametrize("shared", [False, True])
def test_vmap_is_a_loop_over_the_samples(program, shared):
    def run(fw, xs, ys):
        def loss(x, y):
            return program(fw, x, y).square().sum()

        ys = ys[0] if shared else ys
        if fw is plait:
            in_dims = (0, None if shared else 0)
            each = plait.func.vmap(plait.func.grad(loss), in_dims)(xs, ys)
            return plait.func.vmap(loss, in_dims)(xs, ys), each
        losses = fw.stack([loss(x, ys if shared else ys[i]) for i, x in enumerate(xs)])
        return losses, fw.autograd.grad(losses.sum(), xs, create_graph=True)[0]

    compare(run, np.stack([X, Y]), np.stack([Y, X + 1]), order=1)


def test_vmap_nests_compiles_and_takes_no_samples():
    wave, (x, y) = ops(plait).wave, leaves(plait)
    twice = plait.func.vmap(plait.func.vmap(wave))
    compiled = plait.compile(twice, fullgraph=True)
    for function in (twice, compiled, compiled):
        assert_same(function(x, y), ops(torch).wave(*leaves(torch)))
    assert twice(x[:0], y[:0]).shape == (0, 4)


def test_a_vmap_rule_replaces_the_loop():
    def run(fw, x, y):
        seen = []

        @fw.library.custom_op("tests::outer", mutates_args=())
        def outer(x: fw.Tensor, y: fw.Tensor, power: int) -> fw.Tensor:
            seen.append(tuple(x.shape))
            return x[..., None] * y**power

        @outer.register_vmap
        def _(info, in_dims, x, y, power):
            seen.append((info.batch_size, in_dims))
            return outer(x, y, power).transpose(0, 1), 1

        return fw.func.vmap(outer, (0, None, None))(x, y[0], 2), seen

    compare(run, X, Y)


def test_forward_mode_is_refused_unless_a_function_gives_the_rule():
    x, y = (t.detach() for t in leaves(plait))
    own = ops(plait)
    for function in (
        lambda x: own.wave(x, y),
        lambda x: own.ordered(x)[0],
        lambda x: plait.func.vmap(own.wave)(x, y),
        lambda x: (own.add_into(total := y.clone(), x), total)[1],
    ):
        with pytest.raises(NotImplementedError, match="tests::.* no forward-mode derivative"):
            plait.func.jvp(function, (x,), (y,))
    tangent = plait.func.jvp(lambda x: x * own.wave(x.detach(), y), (x,), (y,))[1]
    assert_same(tangent, torch.tensor(Y * np.sin(2 * X) * Y))

    class Sine(plait.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_forward(x)
            return own.wave(x, plait.ones_like(x), 1.0)

        @staticmethod
        def jvp(ctx, tangent):
            return tangent * ctx.saved_tensors[0].cos()

    assert_same(plait.func.jvp(Sine.apply, (x,), (y,))[1], torch.tensor(Y * np.cos(X)))


@pytest.mark.parametrize("size", [2, 2**16])
def test_a_graph_calls_the_kernel_once_in_each_run(size):
    calls = []

    @custom_op("tests::count", mutates_args=())
    def count(like: Tensor) -> Tensor:
        calls.append(like)
        if len(calls) > 4:
            raise KeyError("enough")
        return like + len(calls)

    count.register_fake(plait.empty_like)
    step = plait.compile(lambda x: count(plait.zeros(size)) + x, fullgraph=True)
    assert [step(plait.zeros(1)).mean().item() for _ in range(3)] == [1, 2, 3]
    graph = plait.trace(lambda: count(plait.zeros(size)))
    assert len(calls) == 3 and graph().mean() == 4
    assert not any(given.any() for given in calls)
    with pytest.raises(KeyError, match="enough"):
        step(plait.zeros(1))
    count.register_kernel("cpu", lambda like: like - 1)
    assert step(plait.zeros(1)).mean() == -1


def test_what_a_graph_cannot_hold_can_still_be_compiled(tmp_path):
    logged = []

    @custom_op("tests::log", mutates_args=())
    def log(x: Tensor) -> None:
        logged.append(x.sum().item())

    @custom_op("tests::positive", mutates_args=())
    def positive(x: Tensor) -> Tensor:
        return x[x > 0]

    positive.register_fake(lambda x: x.new_empty(plait.library.get_ctx().new_dynamic_size()))
    x = plait.tensor([1.0, -3.0])
    for function, reason in [
        (lambda x: ops(plait).ordered(x)[0], "has no fake"),
        (positive, "has no fake"),
        (lambda x: (log(x), x)[1], "neither returns nor mutates"),
        (lambda x: (ops(plait).add_into(y := x * 1, y), y)[1], "memory that it gets twice"),
    ]:
        expected = function(x).tolist()
        assert plait.compile(function, fullgraph=True)(x).tolist() == expected
        with pytest.raises(RuntimeError, match=reason):
            plait.trace(function, x)
    assert logged == [-2, -2]
    with pytest.raises(NotImplementedError, match="tests::positive.*register_fake"):
        positive(x.to("meta"))
    with pytest.raises(NotImplementedError, match="tests::wave"):
        plait.trace(ops(plait).wave, x, x).save(tmp_path / "graph")


def test_a_mutation_is_seen_by_autograd_and_by_callers_of_a_graph():
    add_into, total = ops(plait).add_into, plait.ones(2)
    loss = (plait.ones(2, requires_grad=True) * total).sum()
    compiled = plait.compile(add_into, fullgraph=True)
    for function in (add_into, compiled, compiled):
        function(total, plait.ones(2))
    assert total.tolist() == [4, 4]
    with pytest.raises(RuntimeError, match="modified"):
        loss.backward()
    with pytest.raises(RuntimeError, match="tests::add_into: mutates a tensor that requires"):
        add_into(total.requires_grad_() * 2, plait.ones(2))


def test_kernels_go_by_device_type():
    @custom_op("tests::where", mutates_args=(), device_types="cuda")
    def where(x: Tensor) -> Tensor:
        return x + 1

    with pytest.raises(NotImplementedError, match="tests::where: has no kernel for 'cpu'"):
        where(plait.zeros(1))
    plait.library.register_kernel("tests::where", None, lambda x: x + 2)
    assert where(plait.zeros(1)) == 2
    plait.library.register_kernel(where, ["cpu", "opencl"])(lambda x: x + 3)
    assert where(plait.zeros(1)) == 3


def test_the_context_marks_results_and_keeps_nothing_alive():
    def run(fw, x):
        seen = []

        @fw.library.custom_op("tests::three", mutates_args=())
        def three(x: fw.Tensor, y: fw.Tensor) -> tuple[fw.Tensor, fw.Tensor, fw.Tensor]:
            return x * 2, x * 3, y * 4

        def setup_context(ctx, inputs, output):
            ctx.mark_non_differentiable(output[2])
            ctx.set_materialize_grads(False)

        def backward(ctx, *grads):
            seen.append(([grad is None for grad in grads], tuple(ctx.needs_input_grad)))
            return grads[0] * 2, None

        three.register_autograd(backward, setup_context=setup_context)
        results = three(x.requires_grad_(), x.detach())
        return fw.autograd.grad(results[0].sum(), x), [y.requires_grad for y in results], seen

    compare(run, X)
    x, y = leaves(plait)
    alive = [weakref.ref(t) for t in (x, y, ops(plait).wave(x, y))]
    del x, y
    gc.collect()
    assert [ref() for ref in alive] == [None] * 3


def test_an_op_is_pickled_and_copied_by_its_name():
    wave = ops(plait).wave
    assert pickle.loads(pickle.dumps(wave)) is copy.deepcopy(wave) is plait.ops.tests.wave
    assert "wave" in dir(plait.ops.tests) and not hasattr(plait.ops.tests, "missing")


@pytest.mark.parametrize(
    ("kernel", "fake", "backward", "error", "match"),
    [
        (lambda x: x, None, None, RuntimeError, "may not alias an input"),
        (lambda x: x.add_(1) * 2, None, None, RuntimeError, "does not declare that it mutates"),
        (lambda x: x.numpy(), None, None, TypeError, "its kernel must be Tensor, not ndarray"),
        (lambda x: x.to("meta"), None, None, RuntimeError, "expected result 0 on cpu"),
        (plait.sum, plait.empty_like, None, RuntimeError, r"shape \[2\].*kernel gave.*\[\]"),
        (plait.exp, lambda x: 1, None, TypeError, "its fake must be Tensor, not int"),
        (plait.exp, None, None, RuntimeError, "no autograd formula"),
        (plait.exp, None, lambda ctx, g: (g, g), RuntimeError, "expected 1 items, but got 2"),
        (plait.exp, None, lambda ctx, g: 1.0, TypeError, "tensors or None, not float"),
        (plait.exp, None, lambda ctx, g: g.new_ones(3), RuntimeError, r"of shape \[2\]"),
    ],
)
def test_broken_promises_are_named(kernel, fake, backward, error, match):
    @custom_op("tests::broken", mutates_args=())
    def broken(x: Tensor) -> Tensor:
        return kernel(x)

    if backward:
        broken.register_autograd(backward)
    if fake:
        broken.register_fake(fake)
    x = plait.ones(2, requires_grad=True)
    with pytest.raises(error, match=f"tests::broken.*{match}"):
        (plait.trace(broken, x) if fake else broken)(x).sum().backward()


@pytest.mark.parametrize(
    ("signature", "mutates", "match"),
    [
        ("(x) -> T", (), "must have a type annotation"),
        ("(x: dict) -> T", (), "must be annotated as Tensor"),
        ("(*x: T) -> T", (), r"may not be \*args"),
        ("(x: T)", (), "expected the result to be annotated"),
        ("(x: T) -> T", ["y"], "to name tensor arguments"),
        ("(x: T, n: int) -> T", ["n"], "to name tensor arguments"),
        ("(x: T) -> T", "x", "a sequence of names"),
    ],
)
def test_definitions_that_pytorch_refuses(signature, mutates, match):
    for fw in (torch, plait):
        exec(f"def f{signature}: ...", scope := {"T": fw.Tensor})
        with pytest.raises(ValueError, match=match if fw is plait else None):
            fw.library.custom_op("tests::refused", scope["f"], mutates_args=mutates)


def test_wrong_arguments_are_named():
    wave, x = ops(plait).wave, plait.ones(2)
    with pytest.raises(TypeError, match=r"tests::wave\(\): argument 'y' must be Tensor, not list"):
        wave(x, [1])
    with pytest.raises(TypeError, match=r"tests::wave\(\): missing .* 'y'"):
        wave(x)
    with pytest.raises(RuntimeError, match="same device"):
        wave(x, x.to("meta"))
