"""Machine code against the interpreter, bit for bit."""

import functools

import numpy as np
import pytest

import plait
from plait import _C

TARGETS = {"AVX2": [1], "AVX512": [1, 2]}.get(plait.backends.cpu.get_cpu_capability(), [])
pytestmark = pytest.mark.skipif(not TARGETS, reason="this processor has neither AVX2 nor AVX-512")

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -1, 65519.9, 1e-7, 1e-40, 3e38, np.inf, -np.inf, np.nan]
FORMULAS = [
    "-a.abs()",
    "a.floor() + b.ceil() * c.trunc()",
    "a.round() - b.sqrt()",
    "a.maximum(b).copysign(c)",
    "a.minimum(b) / c",
    "plait.addcmul(a, b, c).lerp(a, b)",
    "plait.where(a < b, c, a) * (b <= c) * (a == c)",
    "(a * b != c)",
    "plait.logical_xor(a * 2, b) * a.isinf() + plait.logical_or(a, b) * b",
    "(a * b).exp() * (b + c).tanh() + a",
    "((a + 1) ** b).log().erf() - c.sin() ** 2",
    "(a * b + c).sum(-1)",
    "(a * b + c).amax(0)",
    # More live values than there are registers.
    "sum(x * y for x in [a + k for k in range(36)] for y in [b])",
    "(lambda t: sum(t[1:], t[0]) * sum(t[-2::-1], t[-1]))([a * k for k in range(2, 31)])",
]


def bits(tensor):
    values = tensor.double().numpy()
    return np.where(np.isnan(values), np.nan, values).tobytes()


def check(formula, *inputs):
    graph = plait.trace(eval(f"lambda a, b, c: {formula}"), *inputs)
    calls = _C._jit_calls()
    expected = _C._call_with_jit_target(0, lambda: graph(*inputs))
    assert _C._jit_calls() == calls
    for target in TARGETS:
        assert bits(_C._call_with_jit_target(target, lambda: graph(*inputs))) == bits(expected)
    return _C._jit_calls() > calls


def operands(shapes, dtypes, seed=0):
    rng = np.random.default_rng(seed)
    arrays = [
        np.where(rng.random(s) < 0.3, rng.choice(SPECIAL, s), rng.normal(size=s)) for s in shapes
    ]
    return [plait.tensor(array).to(dtype) for array, dtype in zip(arrays, dtypes, strict=True)]


@pytest.mark.parametrize("dtype", [plait.float32, plait.float64], ids=str)
@pytest.mark.parametrize("formula", FORMULAS)
def test_instructions(formula, dtype):
    assert check(formula, *operands([(9, 701)] * 3, [dtype] * 3))
    assert check(formula, *operands([(70, 13), (70, 1), (13,)], [dtype] * 3))


@pytest.mark.parametrize("columns", [1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 87])
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "float64"]
)
def test_loads_and_stores_at_the_end_of_a_row(dtype, columns):
    kind = getattr(plait, dtype)
    a, b, c = operands(
        [(300, columns + 3), (300, 1), (300, columns + 3)], [kind, kind, plait.float32]
    )
    if not kind.is_floating_point:
        a, b = (plait.randint(3, x.shape).to(kind) for x in (a, b))
    buffer = plait.zeros(300, columns + 3, dtype=kind)

    def function(a, b, c, buffer):
        total = c[:, :columns] * a[:, :columns] + b
        buffer[:, :columns].copy_(total if kind.is_floating_point else total > 0)
        return buffer

    graph = plait.trace(function, a, b, c, buffer)
    expected = _C._call_with_jit_target(0, lambda: function(a, b, c, buffer.clone()))
    calls = _C._jit_calls()
    for target in TARGETS:
        actual = _C._call_with_jit_target(target, lambda: graph(a, b, c, buffer.clone()))
        assert bits(actual) == bits(expected)
    assert _C._jit_calls() > calls or dtype == "float64"


@pytest.mark.parametrize("half", [plait.float16, plait.bfloat16], ids=str)
def test_fused_roundings_give_the_bits_of_a_store_and_a_load(half):
    # Every exponent and sign, at and beside the ties of both types.
    ends = np.array([0, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xF000, 0xFFFF])
    words = (np.arange(1 << 16)[:, None] << 16 | ends).astype(np.uint32)
    x = plait.from_numpy(words.view(np.float32).ravel()[3:])

    def function(x, number):
        return x.to(half).float() * 2, ((x.to(half) * number.to(half)).exp() - 1).to(half)

    for inputs in [(x, plait.tensor(0.3)), (x[-999:-950], plait.tensor(0.3))]:
        graph = plait.trace(function, *inputs)
        assert "to_" + str(half).removeprefix("plait.") in str(graph)
        expected = list(map(bits, function(*inputs)))
        for target in [0, *TARGETS]:
            actual = _C._call_with_jit_target(target, functools.partial(graph, *inputs))
            assert list(map(bits, actual)) == expected


def every_exponent():
    words = np.arange(0, 1 << 32, 4099).astype(np.uint32).view(np.float32)
    # Around where exp ends in zero and in infinity.
    return np.concatenate([words, np.linspace(-112, 90, 200_001, dtype=np.float32), SPECIAL])


@pytest.mark.parametrize("formula", ["a.exp() * b", "a.erf() * b"])
def test_series_over_all_of_float32(formula):
    with np.errstate(invalid="ignore"):
        a = plait.tensor(every_exponent(), dtype=plait.float32)
    assert check(formula, a, plait.ones_like(a), plait.ones_like(a))


def test_strided_operands_and_an_output_that_is_an_input():
    a, b, c = operands([(40, 50)] * 3, [plait.float32] * 3)
    assert check("(a.t() * b.t()).exp() + c.t().contiguous()", a, b, c)
    assert check("a.clone()[:, ::2].mul_(b[:, 1::2].tanh() + c[:, :25]).add_(1)", a, b, c)
