"""Tensor hooks, custom functions, modes and functional derivatives."""

import gc
import weakref

import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, random_array
from snippets import run_script

X = random_array((2, 3), "float64")
Y = random_array((2, 3), "float64", 1)


def same(program):
    assert_same(program(plait), program(torch))


def leaf(fw, array=X):
    return fw.tensor(array, requires_grad=True)


def test_hooks_run_in_order_and_can_be_removed():
    def program(fw):
        x, seen = leaf(fw), []
        y = x * 2
        y.retain_grad()
        y.register_hook(lambda g: g * 3)
        y.register_hook(lambda g: g * 100).remove()
        y.register_hook(seen.append)
        once = x.register_hook(lambda g: (once.remove(), g + 1)[1])
        x.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.clone()))
        loss = (y * y).sum() + y.sum()
        loss.backward(retain_graph=True)
        loss.backward(inputs=[x], retain_graph=True)
        return seen, x.grad, fw.autograd.grad(loss, y), y.retains_grad, x.retains_grad

    same(program)


def test_a_hook_stays_with_the_values_it_was_put_on():
    def program(fw):
        x, seen = leaf(fw), []
        y = x * 1
        y.register_hook(seen.append)
        y.mul_(5)
        a, b = y.unbind()
        a.register_hook(lambda g: g * 2)
        (a + b).sum().backward()
        return seen, x.grad, y._version

    same(program)


def test_a_leaf_is_accumulated_as_soon_as_its_gradient_is_complete():
    a, b, order = leaf(plait), leaf(plait), []
    a.register_post_accumulate_grad_hook(lambda _: order.append("a"))
    b.register_post_accumulate_grad_hook(lambda _: order.append("b"))
    older_graph = a * b
    hidden = a * 2
    hidden.register_hook(lambda _: order.append("hidden"))
    (hidden * b).sum().backward()
    assert order == ["b", "hidden", "a"]
    assert older_graph.requires_grad


@pytest.mark.parametrize("hook", [lambda g: g[0], lambda g: g.float(), lambda g: 1])
def test_a_hook_must_give_a_gradient_of_the_same_kind(hook):
    x = leaf(plait)
    x.register_hook(hook)
    with pytest.raises((RuntimeError, TypeError), match="expected a hook"):
        x.sum().backward()
    assert x.grad is None


def test_hook_errors():
    compare_error(lambda fw: fw.ones(1).register_hook(print), "doesn't require gradient")
    compare_error(lambda fw: (leaf(fw) * 2).register_post_accumulate_grad_hook(print), "non-leaf")


class Keep(plait.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.result = x * 2
        return ctx.result


@pytest.mark.parametrize("kind", ["leaf", "post", "result", "earlier", "method", "function"])
def test_cycles_through_the_graph_are_collected(kind):
    def make():
        x = leaf(plait)
        y = x * 2
        z = Keep.apply(y) if kind == "function" else y.exp()
        if kind == "leaf":
            x.register_hook(lambda g: g * x)
        elif kind == "post":
            x.register_post_accumulate_grad_hook(lambda _: print(x))
        elif kind == "method":
            z.register_hook(z.mul)
        elif kind != "function":
            (z if kind == "result" else y).register_hook(lambda g: g * z)
        z.ballast = x.ballast = plait.empty(1 << 20)

    gc.collect()
    before = plait.cpu.memory_stats()["allocated_bytes"]
    make()
    gc.collect()
    gc.collect()
    assert plait.cpu.memory_stats()["allocated_bytes"] == before


def test_the_collector_leaves_hooks_that_a_live_graph_needs():
    x = leaf(plait)

    def make():
        y = x * 1
        y.register_hook(lambda g: g * y.detach())
        return y.sum()

    loss = make()
    gc.collect()
    loss.backward()
    assert_same(x.grad, torch.tensor(X))


def cube(fw, style):
    class WithContext(fw.autograd.Function):
        @staticmethod
        def forward(ctx, x, y, k):
            result, order = x * x * y * k, x.argmax(1)
            ctx.save_for_backward(x, None, y, result)
            ctx.k = k
            return result, "text", order

        @staticmethod
        def backward(ctx, g, text, order):
            x, nothing, y, result = ctx.saved_tensors
            assert nothing is text is None
            assert ctx.needs_input_grad == (True, True, False)
            assert not order.any()
            return g * 2 * x * y * ctx.k, g * result / y, None

    class WithSetup(WithContext):
        @staticmethod
        def forward(x, y, k=3):
            return x * x * y * k, "text", x.argmax(1)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0], None, inputs[1], output[0])
            ctx.k = inputs[2]

    return (lambda x, y: WithContext.apply(x, y, 3)) if style == "ctx" else WithSetup.apply


@pytest.mark.parametrize("style", ["ctx", "setup_context"])
def test_a_function_differentiates_twice(style):
    compare(lambda fw, x, y: cube(fw, style)(x, y)[::2], X, Y, order=2)
    compare(lambda fw, x, y: cube(fw, style)(x, y[0])[0], X, Y, order=1)
    result = cube(plait, style)(leaf(plait), leaf(plait))
    assert result[1] == "text"
    assert result[0].grad_fn.name().startswith("With")


def define(fw, forward, backward=None):
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Custom", (fw.autograd.Function,), members).apply


@pytest.mark.parametrize("through_view", [False, True])
def test_mark_dirty(through_view):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        ctx.save_for_backward(x.exp_())
        return x

    def program(fw, x):
        y = x * 1
        target = y[1] if through_view else y
        result = define(fw, forward, lambda ctx, g: g * ctx.saved_tensors[0])(target)
        assert result is target
        return y

    compare(program, X, order=2)
    compare_error(lambda fw: define(fw, forward)(leaf(fw)), "leaf Variable")


@pytest.mark.parametrize("materialize", [False, True])
def test_results_without_gradients(materialize):
    def program(fw):
        seen = []

        def forward(ctx, x):
            results = x * 1, x * 2, x * 3
            ctx.mark_non_differentiable(results[2])
            ctx.set_materialize_grads(materialize)
            return results

        x = leaf(fw)
        results = define(fw, forward, lambda ctx, *grads: (seen.extend(grads), grads[0])[1])(x)
        results[0].sum().backward()
        return seen, [y.requires_grad for y in results], x.grad

    same(program)


def test_a_function_can_keep_a_graph_and_run_it():
    def program(fw, x):
        def forward(ctx, x):
            with fw.enable_grad():
                inner = x.detach().requires_grad_()
                ctx.save_for_backward(inner, inner.sin())
            return x.sin()

        def backward(ctx, g):
            inner, result = ctx.saved_tensors
            result.backward(g)
            return inner.grad

        return define(fw, forward, backward)(x)

    compare(program, X, order=1)


def test_a_returned_input_keeps_the_functions_gradient_or_fails():
    def reverse(fw):
        return define(fw, lambda ctx, x: x, lambda ctx, g: -g)

    def write_base(fw):
        x = leaf(fw) * 1
        y = reverse(fw)(x)
        x.mul_(2)
        return y.sum()

    compare(lambda fw, x: reverse(fw)(x)[0] + x, X, order=1)
    compare_error(lambda fw: reverse(fw)(leaf(fw) * 1).mul_(2), "is a view")
    compare_error(write_base, "modified inplace")


def test_function_errors():
    def saves(ctx, x):
        ctx.save_for_backward(x)
        return x * 1

    def run(fw, backward, between=lambda x: None, times=1):
        x = leaf(fw) * 1
        y = define(fw, saves, backward)(x).sum()
        between(x)
        for _ in range(times):
            y.backward()

    def reads(ctx, g):
        return g * ctx.saved_tensors[0]

    compare_error(lambda fw: run(fw, reads, lambda x: x.add_(1)), "modified by an inplace")
    compare_error(lambda fw: run(fw, reads, times=2), "a second time")
    compare_error(lambda fw: run(fw, lambda ctx, g: (g, g)), "incorrect number")
    compare_error(lambda fw: run(fw, lambda ctx, g: g[0]), "invalid gradient at index 0")
    compare_error(lambda fw: run(fw, lambda ctx, g: 1.0), "Tensor or None")
    compare_error(
        lambda fw: (
            define(fw, lambda ctx, x, k: x * k, lambda ctx, g: (g, g))(leaf(fw), 2).sum().backward()
        ),
        "not a Tensor",
    )


def test_once_differentiable():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    once = plait.autograd.function.once_differentiable
    square = define(plait, forward, once(lambda ctx, g: 2 * g * ctx.saved_tensors[0]))
    x = leaf(plait)
    (grad,) = plait.autograd.grad(square(x).sum(), x, create_graph=True)
    assert_same(grad, torch.tensor(2 * X))
    with pytest.raises(RuntimeError, match="differentiate twice"):
        (grad + x).sum().backward()


def test_long_chains_endless_reentry_and_exit_do_not_crash():
    run_script("""
        import threading, plait
        class Step(plait.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                ctx.save_for_backward(x)
                ctx.input = x
                return x + 1
            @staticmethod
            def backward(ctx, g):
                return g
        x = y = plait.ones(1, requires_grad=True)
        for _ in range(30000):
            y = Step.apply(y)
        del y
        x.register_hook(lambda g: x.backward())
        try:
            x.backward()
        except RecursionError:
            pass
        else:
            raise SystemExit(1)
        def spin():
            w = plait.ones(1, requires_grad=True)
            w.register_hook(lambda g: sum(range(1000)) and None)
            while True:
                Step.apply(w).backward()
        threading.Thread(target=spin, daemon=True).start()
    """)


def test_a_function_frees_its_context_without_the_collector():
    contexts = []

    def forward(ctx, x):
        contexts.append(weakref.ref(ctx))
        result = x.exp()
        ctx.save_for_backward(result)
        return result

    define(plait, forward)(leaf(plait))
    assert contexts[0]() is None


def test_a_base_that_moved_within_its_storage_gives_no_wrong_gradient():
    memory = plait.arange(8.0)
    base = plait.ones(4, requires_grad=True) * 1
    base.data = memory[:4]
    view = base[:2]
    base.data = memory[1:5]
    for stale in (view, view[1:]):
        with pytest.raises(RuntimeError, match="take the view again"):
            stale.mul_(2)
    assert memory.tolist() == list(range(8))
    base[:2].mul_(2)
    with pytest.raises(RuntimeError, match="data was assigned"):
        view.sum()


def test_nor_does_a_base_that_shrank():
    base = plait.zeros(4)
    view = base[2:]
    base.resize_(2)
    with pytest.raises(RuntimeError, match="take the view again"):
        view.copy_(plait.ones(2, requires_grad=True))


def test_saved_tensors_hooks():
    def program(fw, x):
        packed = []
        with fw.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or -t, lambda t: -t):
            y = (x.exp() * x).sin()
        assert packed
        return y

    compare(program, X, order=2)
    with plait.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: t[0]):
        y = leaf(plait).exp()
    with pytest.raises(RuntimeError, match="came back as"):
        y.sum().backward()


def test_inference_mode():
    def program(fw):
        x = leaf(fw)
        seen = [fw.inference_mode(lambda: x * 2)(), fw.inference_mode()(lambda: x * 2)()]
        with fw.inference_mode():
            modes = [fw.is_inference_mode_enabled(), fw.is_grad_enabled()]
            with fw.enable_grad():
                seen.append(x * 2)
            with fw.inference_mode(False):
                seen.append(x * 2)
        return [y.requires_grad for y in (*seen, x * 2)], modes, fw.is_inference_mode_enabled()

    same(program)


def test_variable():
    x = plait.autograd.Variable(leaf(plait) * 2, requires_grad=True)
    assert x.is_leaf
    assert x.requires_grad
    assert isinstance(plait.ones(1), plait.autograd.Variable)


def test_detect_anomaly_names_the_op_and_its_line():
    x = plait.zeros(1, requires_grad=True)
    with plait.autograd.detect_anomaly():
        culprit = x.sqrt()
        with (
            pytest.warns(UserWarning, match=r"culprit = x.sqrt\(\)"),
            pytest.raises(RuntimeError, match="'SqrtBackward0' returned nan"),
        ):
            (culprit * 0).backward()
    assert not plait.is_anomaly_enabled()
    with plait.autograd.set_detect_anomaly(True, check_nan=False):
        (x.sqrt() * 0).backward()
    assert x.grad.isnan()


@pytest.mark.parametrize("name", ["jacobian", "hessian", "vjp", "jvp", "vhp", "hvp"])
def test_functional(name):
    def flat(result):
        return [y for x in result for y in flat(x)] if isinstance(result, tuple) else [result]

    def program(fw, x, y):
        def function(a, b):
            return (a.sin() * b * b).sum() if "h" in name else (a.exp() * b, a * a)

        vectors = [(y, x)] if "p" in name else []
        derivative = getattr(fw.autograd.functional, name)
        one = derivative(lambda a: (a**3).sum(), x, *([y] if "p" in name and name != "vjp" else []))
        assert not any(t.requires_grad for t in flat(one))
        return flat((one, derivative(function, (x, y), *vectors, create_graph=True)))

    compare(program, X, Y, order=1)


def test_functional_strict():
    compare_error(
        lambda fw: fw.autograd.functional.jacobian(
            lambda a, b: a * 2, (leaf(fw), leaf(fw)), strict=True
        ),
        "independent",
    )
