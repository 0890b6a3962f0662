"""Random programs, compiled and traced, against eager."""

import random

import pytest
import torch

import plait
from graph_kit import replays
from plait.testing import assert_close
from programs import random_program, run, show
from snippets import names

GRADIENTS = [
    "loss = x.sum() + w.sum()",
    "for y in t: loss = loss + (y * r(*y.shape)).sin().sum()",
    "first = fw.autograd.grad(loss, [x, w], create_graph=True)",
    "results = t, first, fw.autograd.grad((first[0] * x).sum() + (first[1] * w).sum(), [x, w])",
]


def inputs(seed, fw=plait, gradients=True):
    scope = names(fw)
    for _ in range(seed):
        scope["r"](1)
    x, w = (scope["r"](*shape).requires_grad_(gradients) for shape in [(2, 3, 4), (4, 6)])
    return {"x": x, "w": w, "a": scope["r"](2, 3, 4), "b": scope["r"](2, 16, 3, 4)}


def as_function(program, gradients):
    # The program's own random tensors are made beforehand, and are then weights.
    made = []

    def function(x, w, a, b):
        place = [0]

        def r(*shape):
            if place[0] == len(made):
                made.append(plait.randn(shape, dtype=plait.float64))
            place[0] += 1
            return made[place[0] - 1]

        scope = {"fw": plait, "r": r, "apart": lambda y: y, "x": x, "w": w, "a": a, "b": b}
        for line in program:
            exec(line, scope)
        result = scope["results"]
        scope.clear()
        return result

    function(**inputs(0, gradients=gradients))
    return function


def forms(function, gradients):
    compiled = plait.compile(function, fullgraph=True)
    compiled(**inputs(1, gradients=gradients))
    graph = plait.trace(function, **inputs(1, gradients=gradients))
    return [lambda **given: replays(compiled, **given), graph, graph.decompose()]


@pytest.mark.parametrize("seed", range(150))
def test_views_and_writes_of_arguments(seed):
    start = ["t = [x, a, a[1], w.t(), fw.nn.functional.conv2d(b, r(16, 16, 1, 1))]"]
    program = [*random_program(seed, start, 20, **inputs(0, torch, False)), "results = t"]
    show(program)
    function = as_function(program, False)
    expected = inputs(2, gradients=False)
    results = function(**expected)
    for form in forms(function, False):
        given = inputs(2, gradients=False)
        assert_close((form(**given), given), (results, expected), rtol=1e-9, atol=1e-9)


def with_gradients(seed):
    start = ["t = [x * 1, a * 1, (w * 1).t() * 1, fw.nn.functional.conv2d(b, r(16, 16, 1, 1))]"]
    return random_program(seed, start, 16, **inputs(0, torch))


@pytest.mark.parametrize("seed", range(100))
def test_gradients_within(seed):
    program = [*with_gradients(seed), *GRADIENTS]
    show(program)
    function = as_function(program, True)
    expected = function(**inputs(2))
    for form in forms(function, True):
        assert_close(form(**inputs(2)), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("seed", range(100, 200))
def test_gradients_outside(seed):
    program = with_gradients(seed)
    show(program)
    function = as_function([*program, "results = t"], True)

    def outcome(form):
        given = inputs(2)
        results = form(**given)
        chosen = [y for y in results if random.Random(seed + y.numel()).random() < 0.7]
        sum((y.sin().sum() for y in chosen), results[0].sum()).backward()
        return results, [y.requires_grad for y in results], given["x"].grad, given["w"].grad

    expected = outcome(function)
    for form in forms(function, True):
        assert_close(outcome(form), expected, rtol=1e-9, atol=1e-9)


STEPS = [
    "{a} + {b}", "{a} * {b}", "{a} - {b} * 0.5", "{a} / ({b}.abs() + 1)", "{a}.relu()",
    "{a}.tanh()", "{a}.maximum({b})", "fw.where({a} > {b}, {a}, {c})", "({a} <= {b}) * {c}",
    "{a}.sigmoid()", "{a}.floor() + 3", "{a}.half()", "{a}.bfloat16()", "{a}.float()",
    "{a}.double()", "({a} * 4).int().float()", "{a}.amax(-1, keepdim=True)",
    "{a}.amin(0, keepdim=True)", "{a}.clone().mul_({b}.amax())", "{a}.mT.contiguous().mT",
    "{a}.flatten().exp().view({a}.shape)", "{a}.stop_fuse()", "{a}.clamp(-1, 1) ** 2",
    "fw.full_like({a}, 2)", "{a}.copysign({b})",
]  # fmt: skip


@pytest.mark.parametrize("seed", range(200))
def test_fusion_changes_no_bit(seed):
    rng = random.Random(seed)
    rows, columns = rng.choice([(3, 5), (7, 67), (40, 16), (2, 1500)])
    shapes = [(2, rows, columns), (1, rows, 1), (1, 1, columns), (2, rows, columns), (1, 1, 1)]
    program = []
    for count in range(len(shapes), rng.choice([12, 30, 90])):
        recent = {name: f"t[{max(rng.randrange(count) for _ in range(3))}]" for name in "abc"}
        program.append(f"t.append({rng.choice(STEPS).format(**recent)})")
    kept = rng.sample(range(len(program)), 3)
    show(program)

    def function(t):
        t = run(plait, program, t=list(t))["t"]
        return [t[-1], *(t[i] for i in kept)]

    plait.manual_seed(seed)
    given = [plait.randn(shape) for shape in shapes]
    expected = plait._C._call_with_jit_target(0, lambda: function(given))
    graph = plait.trace(function, given)
    for target in range(3):
        actual = plait._C._call_with_jit_target(target, lambda: graph(given))
        assert_close(actual, expected, rtol=0, atol=0, equal_nan=True)
