"""Random programs with Python state, reads, branches and changing shapes, against eager mode."""

import random
import types

import pytest

import plait
from graph_kit import deferring_all, randn
from plait.testing import assert_close
from programs import show

# Each of t is a matrix of the call's shape, and s lasts from call to call.
VALUES = [
    "{a} + {b}", "({a} * {b}).tanh()", "{a} * s.rate", "{a} - s.calls", "{a}.sin() * s.weight",
    "({a} @ s.square).tanh()", "{a}.softmax(-1)", "{a} - {b}.mean(0)", "{a}.flip(0)",
    "{a}.t().contiguous().t()", "{a} * {b}.sum().cos().item()", "{a}.cumsum(0) / len({a})",
    "{a} + {b}[{b} > 0].sum().sin()", "{a}[{b}[:, 0].argsort()]", "{a} + fw.randn_like({a})",
    "F.dropout({a})", "F.layer_norm({a}, [{a}.shape[1]], s.weight, eps=1)", "{a}.detach()",
    "{a} * s.random.random()", "{a} * s.total", "{a} + fw.from_numpy(s.array)",
    "fw.from_numpy({a}.detach().numpy() * 0.5)", "fw.where({a} > {b}, {a}, s.rate)",
    "fw.cat([{a}[:1], {b}[1:]])", "{a}.clone().index_fill_(1, s.index, s.rate)",
    "{a} + sum(s.log[-2:])", "{a}.sync()", "{a} * getattr(s, s.names[s.calls % 2])",
]  # fmt: skip
EFFECTS = [
    "s.rate = s.rate * 0.9", "s.total = s.total * 0.5 + {a}.detach().mean(0)",
    "s.total.data.mul_(0.9).add_({a}.detach()[0])", "s.log.append({a}.detach().mean())",
    "s.log.append({a}.mean().item())", "s.array += 0.1", "s.array[:] = {a}[0].tolist()",
    "{a}.data[:, 1:].mul_(0.5)", "{a}.data.copy_({b}.data.sin())", "s.index.data.add_(1).fmod_(3)",
    "s.square.data.t().mul_(s.rate)", "fw.manual_seed(s.calls)", "t[0] = {a}",
    "s.weight.data -= 0.1 * s.weight.grad.tanh()", "s.weight.grad.zero_()",
    "({a}.sum() + s.weight.sum()).backward(retain_graph=True)",
]  # fmt: skip
CONDITIONS = ["{a}.sum() > 0", "s.calls % 2", "len({a}) > 4", "s.random.random() < 0.5"]


def random_function(seed):
    rng = random.Random(seed)
    lines, count = ["s.calls += 1", "t = [x, x * s.weight]"], 2

    def draw(forms):
        return rng.choice(forms).format(
            **{name: f"t[{max(rng.randrange(count), rng.randrange(count))}]" for name in "ab"}
        )

    for _ in range(rng.choice([5, 15, 30])):
        kind = rng.randrange(8)
        if kind < 2:
            lines.append(draw(EFFECTS))
        elif kind == 2:
            lines.append(f"if {draw(CONDITIONS)}: {draw(EFFECTS)}")
        else:
            choice = f" if {draw(CONDITIONS)} else {draw(VALUES)}" if kind == 3 else ""
            lines.append(f"t.append({draw(VALUES)}{choice})")
            count += 1
    lines.append(f"return t[-1], {draw(['{a}'])}")
    return ["def function(x):", *(f"    {line}" for line in lines)]


def outcome(program, compile, seed):
    rng = random.Random(seed)
    plait.manual_seed(seed)
    width = rng.choice([3, 40])
    s = types.SimpleNamespace(calls=0, rate=0.7, log=[], names=["rate", "calls"], random=rng)
    s.weight, s.square = randn(width, requires_grad=True), randn(width, width) / width
    s.total, s.array, s.index = randn(width), randn(width).numpy(), plait.tensor([0])
    s.weight.grad = randn(width)
    scope = {"fw": plait, "F": plait.nn.functional, "s": s}
    exec("\n".join(program), scope)
    function, seen = compile(scope["function"]), []
    for _ in range(8):
        x = randn(rng.choice([2, 5, 5, 70]), width)
        results = function(x)
        (results[0].sin().sum() + s.weight.sum()).backward()
        seen.append([y.detach().clone() for y in (x, *results, s.weight, s.weight.grad, s.total)])
    return seen, s.log, s.square, s.index, s.array.tolist(), plait.get_rng_state()


@pytest.mark.parametrize("seed", range(300))
def test_a_random_program(seed):
    program = random_function(seed)
    show(program)
    expected = outcome(program, lambda function: function, seed)
    for compile in (plait.compile, deferring_all):
        assert_close(outcome(program, compile, seed), expected, rtol=1e-8, atol=1e-8)
