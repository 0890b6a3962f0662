import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import plait
from oracle import assert_same
from programs import random_program, run, show
from snippets import check, check_error, error_lines, lines, run_script

pytestmark = pytest.mark.filterwarnings("ignore:.*(create_graph=True|not a leaf Tensor)")

# Every snippet starts with these, and can call `grad`.
START = "x, w = leaf(3), leaf(3); grad = fw.autograd.grad; "


@lines("""
    (x * x * w).sum().backward(); (x + 1).backward(r(3)); x.grad, w.grad
    y = x.exp(); (y * y + y).sum().backward(); x.grad, y.grad, w.grad, y.is_leaf
    x.backward(r(3)); s = leaf(); s.backward(); x.grad, s.grad
    (x[:1] * 2).backward(); x.grad
    fw.autograd.backward([x * w, (x * x).sum()], [r(3), None]); x.grad, w.grad
    y = x * w; fw.autograd.backward([y, y], [r(3), r(3)]); x.grad
    (x * w).sum().backward(inputs=[w, w]); x.grad, w.grad
    y = x * w; (y * y).sum().backward(inputs=y); x.grad, y.grad
    y = (x * w).sum(); y.backward(retain_graph=True); y.backward(); x.grad
    y = (x + w).sum(); y.backward(); y.backward(); x.grad
    (x ** 3).sum().backward(create_graph=True); g = x.grad; x.grad = None; grad(g.sum(), x), g
    y = x * 2; y.retain_grad(); (y * y).sum().backward(); y.grad, x.grad
    y = x * 2; y.retain_grad(); y.mul_(3); (y * y).sum().backward(); y.grad, x.grad
    y = x * 2; y.retain_grad(); (y * y).sum().backward(inputs=[x]); y.grad, x.grad
    y = x * 2; y.retain_grad(); (y * y).sum().backward(inputs=[x, y]); y.grad, x.grad
    h = leaf(2, 1, dtype='float16'); (h * x).sum().backward(); h.grad, x.grad
    (x * w).backward(r(3, dtype='float32')); x.grad
    e = leaf(0, 3); (e * x).sum().backward(); e.grad, x.grad
    y = (x * w).sum(); w.requires_grad_(False); y.backward(); x.grad, w.grad
    x.grad = r(3); before = x.grad; x.sum().backward(); x.grad is before, before
    (x + w).sum().backward(); x.grad.mul_(2); w.grad
    g = r(3); (x + w).backward(g); x.grad.zero_(); g, w.grad
    g = r(3); (x.view(3) + x + x).backward(g); g, x.grad
    a = r(2, 3).t().requires_grad_(); (a * r(3, 2)).sum().backward(); a.grad, a.grad.stride()
""")
def test_backward(source):
    check(START + source)


@lines("""
    grad((x * w).sum(), [x, w, x]), x.grad
    y = x * w; grad(y.sin(), [y, x], r(3))
    grad(x, x, r(3)), grad([x.sum(), x * w], w, grad_outputs=[None, r(3)])
    grad(x.sum(), [x, w], allow_unused=True)
    y = (x * w).sum(); grad(y, x, retain_graph=True), grad(y, w)
    y = x.exp(); z = (y * w).sum(); grad(z, y), grad(y.sum(), x)
    (g,) = grad((x * x * w).sum(), x, create_graph=True); (g * g).sum().backward(); x.grad, w.grad
    v = leaf(3); (g,) = grad(x.tanh(), x, v, create_graph=True); grad(g.sum(), [v, x])
    a, b, c = x.unbind(); grad(a * c, [a, b, x], allow_unused=True)
""")
def test_grad(source):
    check(START + source)


@lines("""
    y = x.detach(); y.mul_(2); y, y.is_leaf, y.grad_fn, x
    (x.detach() * x).sum().backward(); x.grad
    y = x * 2; z = y + w; y.detach_() is y, y, y.is_leaf, grad(z.sum(), x)
    y = x * x; x.data.mul_(2); x.data[0] = 5; grad(y.sum(), x)
    (x > 0).requires_grad, x.argmax().requires_grad, x.long().requires_grad, r(2).requires_grad
    y = r(3); y.requires_grad = True; y, y.is_leaf, y.requires_grad_(False)
    (x * w).grad_fn.name(), (x + w).grad_fn.name(), x.grad_fn
    fw.no_grad()(lambda: (x * 2, fw.is_grad_enabled()))(), fw.is_grad_enabled()
    fw.no_grad()(lambda: fw.enable_grad()(lambda: x * 2)())()
    fw.no_grad()(lambda: (x.mul_(2), x[0].zero_(), fw.exp(w, out=x)))(); x, x.is_leaf
    y = (x * w).sum(); fw.no_grad()(y.backward)(); x.grad
""")
def test_leaving_the_graph(source):
    check(START + source)


def test_modes_are_restored_after_an_exception():
    with pytest.raises(KeyError), plait.no_grad():
        with plait.set_grad_enabled(True):
            assert plait.is_grad_enabled()
        assert not plait.is_grad_enabled()
        raise KeyError
    with pytest.raises(RuntimeError, match="Mismatch in shape"):
        plait.ones(2, requires_grad=True).backward(plait.ones(3))
    assert plait.is_grad_enabled()


def test_a_view_made_without_gradients_requires_none():
    x = plait.ones(2, requires_grad=True)
    with plait.no_grad():
        assert not x[0].requires_grad


@lines("""
    y = x * 1; y[1:].mul_(w[:2]); grad((y * y).sum(), [x, w])
    y = x * 1; v = y[1:]; y.mul_(w); grad((v * v).sum(), [x, w])
    y = r(2, 3); v = y.t(); y[0].copy_(x); y, v, grad((v * v).sum(), x)
    y = x * 1; a, b = y[:2], y[1:]; a.sin_(); b.mul_(3); grad((a * b).sum(), x)
    y = x * 1; v = y.expand(2, 3); y.mul_(w); grad((v * r(2, 3)).sum(), [x, w])
    y = x * 1; y[0].zero_(); y[1:2].copy_(r(1)); grad(y.sum(), x)
    y = x * 1; y.copy_(r(3)); y, grad((y + x).sum(), x)
    y = (x * w).float(); y.mul_(w); grad(y.sum(), [x, w])
    y = (x * w).view(3, 1).expand(3, 2).reshape(6); y.relu_(); grad(y.sum(), x)
    y = (x * w).sum(); y += 1; y *= y.detach().clone(); grad(y, x)
    y = x + w; y.add_(1); z = y.relu(); y.zero_(); grad(z.sum(), x)
    y = x * 1; z = y * r(3); y.zero_(); grad(z.sum(), x)
""")
def test_in_place(source):
    check(START + source)


@pytest.mark.parametrize("seed", range(150))
def test_random_programs(seed):
    start = ["x, w = leaf(2, 3, 4), leaf(4, 6)", "t = [x * 1, r(2, 3, 4), (w * 1).t() * 1]"]
    program = [
        *random_program(seed, start, 16),
        "loss = sum(((a * r(*a.shape)).sin().sum() for a in t), x.sum() + w.sum())",
        "first = fw.autograd.grad(loss, [x, w], create_graph=True)",
        "loss = (first[0] * x).sum() + (first[1] * w).sum()",
        "results = t, [a.requires_grad for a in t], first, fw.autograd.grad(loss, [x, w])",
    ]
    show(program)
    assert_same(run(plait, program)["results"], run(torch, program)["results"], 1e-9)


CHANGED = "modified by an inplace operation"


@error_lines(rf"""
    (x * 2).backward() -> backward: .*scalar outputs.*\[3\]
    (x * 2).backward(r(2)) -> backward: .*\[3\].*\[2\]
    r().backward() -> backward: .*does not require grad
    x.sum().backward(inputs=[]) -> inputs
    fw.autograd.backward([x, w], [r(3)]) -> backward
    y = (x * w).sum(); y.backward(); y.backward() -> second time
    grad(x.sum(), w) -> grad: .*allow_unused
    grad(x.sum(), r(3)) -> grad: .*does not require grad
    y = x.exp(); y.add_(1); y.sum().backward() -> ExpBackward0: .*{CHANGED}
    y = x * 1; z = y.sin(); y[0].zero_(); z.sum().backward() -> {CHANGED}
    y = x * w; x.detach().zero_(); y.sum().backward() -> {CHANGED}
    y = x * w; fw.no_grad()(w.zero_)(); y.sum().backward() -> {CHANGED}
    c = r(3); y = x * c; fw.exp(r(3), out=c); y.sum().backward() -> {CHANGED}
    m = r(3) > 0; y = x.masked_fill(m, 0); m.zero_(); y.sum().backward() -> {CHANGED}
    y = x.amax(); y += 1; y.backward() -> {CHANGED}
    x.add_(1) -> add: a leaf Variable
    x[0].zero_() -> a view of a leaf Variable
    y = x * 1; v = fw.no_grad()(lambda: y[0])(); v.mul_(2) -> no_grad mode
    (x * 2).requires_grad_(False) -> leaf
    T([1]).requires_grad_() -> int64
    r(2).retain_grad() -> retain_grad:
    (x * 2)[0].detach_() -> detach_:
    setattr(x, 'grad', r(2)) -> grad: .*\[3\].*\[2\]
    setattr(x, 'grad', x) -> grad:
    setattr(x, 'grad', r(3).float()) -> grad: .*float32
""")
def test_errors(source, match):
    check_error(START + source, match)


def test_backward_frees_what_it_saved():
    x = plait.ones(100_000, requires_grad=True)
    before = plait.cpu.memory_stats()["allocated_bytes"]
    loss = x.exp().sin().sum()
    assert plait.cpu.memory_stats()["allocated_bytes"] - before == 400_004
    loss.backward()
    x.grad = None
    assert plait.cpu.memory_stats()["allocated_bytes"] - before == 4


def test_depth_needs_no_stack():
    script = """
        import threading
        import plait

        def chain(step, length):
            x = plait.zeros(1, dtype=plait.float64, requires_grad=True)
            y = x.clone()
            for _ in range(length):
                y = step(x, y)
            y.backward()
            print(int(x.grad))

        def main():
            chain(lambda x, y: y + x, 1_000_000)
            chain(lambda x, y: (y + y) * 0.5, 20_000)
            chain(lambda x, y: y.sin(), 20_000)
            chain(lambda x, y: y.view(1), 20_000)
            chain(lambda x, y: y.view(1).add_(x), 20_000)

        threading.stack_size(256 * 1024)
        threading.Thread(target=main).start()
    """
    assert run_script(script).split() == ["1000001", "1", "1", "1", "20001"]


def test_threads_accumulate_into_one_leaf():
    x = plait.ones(50_000, requires_grad=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (x * x).sum().backward(), range(200)))
    assert (x.grad == 400).all()


def test_each_thread_has_its_own_mode():
    seen = []
    with plait.no_grad():
        thread = threading.Thread(target=lambda: seen.append(plait.is_grad_enabled()))
        thread.start()
        thread.join()
    assert seen == [True]


@pytest.mark.parametrize("op", ["sum", "mean", "amax", "prod", "clone", "exp"])
def test_results_are_credited_to_the_op_that_was_called(op):
    ours, theirs = (getattr(fw.ones(2, 3, requires_grad=True), op)() for fw in (plait, torch))
    assert ours.grad_fn.name() == theirs.grad_fn.name()
