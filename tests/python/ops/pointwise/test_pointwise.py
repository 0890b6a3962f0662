import functools
import itertools
import operator

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import plait
from oracle import (
    ALL_DTYPES,
    FLOAT_DTYPES,
    INTEGER_DTYPES,
    assert_same,
    compare,
    random_array,
    to_numpy,
)
from snippets import check, check_error, compare_outcome, error_lines, evaluate, lines, names

ROWS = plait._C._pointwise_names()
DIVISIONS = {"floor_divide", "remainder", "fmod"}


def row(fw, name):
    return getattr(fw, name, None) or getattr(fw.nn.functional, name)


@functools.cache
def arity(name):
    for count in (1, 2, 3):
        try:
            row(torch, name)(*[torch.ones(1)] * count)
        except TypeError:
            continue
        except RuntimeError:
            pass
        return count
    raise AssertionError(f"PyTorch has no {name}")


def natural_dtype(name):
    return "int64" if name.startswith(("bitwise", "gcd", "lcm")) else "float64"


def operands(fw, name, dtype, shapes=((3, 67),) * 3):
    """67 columns fill several vectors and leave a tail."""
    r = names(fw)["r"]
    values = [r(*shape, dtype=dtype) for shape in shapes[: arity(name)]]
    if name in DIVISIONS and dtype in INTEGER_DTYPES:
        values[1] = values[1].masked_fill(values[1] == 0, 3)
    return values


def special_values(dtype):
    if dtype in INTEGER_DTYPES:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return sorted({low, low + 1, max(low, -3), max(low, -1), 0, 1, 2, high - 1, high})
    return [np.nan, -np.inf, -100, -2.5, -1, -0.0, 0.0, 1e-4, 0.5, 1, 2, 3, 100, np.inf]


def grid(values, count, dtype):
    columns = np.array(list(itertools.product(values, repeat=count)), dtype).T
    return list(np.ascontiguousarray(columns))


@pytest.mark.parametrize("name", ROWS)
def test_every_dtype(name):
    for dtype in ALL_DTYPES:
        print(dtype)
        compare_outcome(lambda fw, d=dtype: row(fw, name)(*operands(fw, name, d)))


@pytest.mark.parametrize("name", [name for name in ROWS if natural_dtype(name) == "float64"])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_special_floats(name, dtype):
    columns = grid(special_values(dtype), arity(name), "float64")
    if name == "copysign":
        # PyTorch's cast to bfloat16 gives NaN a sign.
        columns[1] = np.nan_to_num(columns[1], posinf=np.inf, neginf=-np.inf)
    if name == "ldexp" and dtype == "float16":
        # PyTorch's power of two overflows on the way.
        columns[1] = np.where(abs(columns[1]) == 100, 10, columns[1])
    compare(lambda fw, *xs: row(fw, name)(*xs), *columns, dtype=dtype)


@pytest.mark.parametrize("name", ROWS)
def test_extreme_integers(name):
    for dtype in INTEGER_DTYPES:
        columns = grid(special_values(dtype), arity(name), dtype)
        if name in DIVISIONS:
            # PyTorch's process traps on some of the lowest integers over -1.
            usable = (columns[1] != 0) & ((columns[0] != np.iinfo(dtype).min) | (columns[1] != -1))
            columns = [column[usable] for column in columns]
        if name == "ldexp":
            columns[1] = columns[1].clip(None, 100)  # PyTorch's power of two overflows on the way
        if name in ("gcd", "lcm"):
            # It does here too, and a size that the dtype lacks has no right answer.
            usable = np.abs(np.array(columns, float).prod(0)) <= np.iinfo(dtype).max
            usable &= np.minimum(*columns) > np.iinfo(dtype).min
            columns = [column[usable] for column in columns]
        print(dtype)
        compare_outcome(lambda fw, xs=columns: row(fw, name)(*map(fw.from_numpy, xs)))


@pytest.mark.parametrize("dtype", INTEGER_DTYPES[1:])
def test_the_lowest_integer_over_minus_one_wraps(dtype):
    lowest = np.iinfo(dtype).min
    x = plait.tensor([lowest], dtype=getattr(plait, dtype))
    assert [(x // -1).item(), (x % -1).item(), x.fmod(-1).item()] == [lowest, 0, 0]


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "true_divide",
        "floor_divide",
        "fmod",
        "neg",
        "abs",
        "sqrt",
        "floor",
        "ceil",
        "trunc",
        "expm1",
        "log1p",
        "sin",
        "tanh",
        "erf",
        "reciprocal",
        "leaky_relu",
        "tan",
        "asin",
        "atan",
        "atan2",
        "sinh",
        "asinh",
        "atanh",
        "erfinv",
        "copysign",
        "ldexp",
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_signs_of_zero(name, dtype):
    columns = grid([-2, -0.5, -0.0, 0.0, 0.5, 2], arity(name), dtype)
    ours, theirs = (to_numpy(row(fw, name)(*map(fw.from_numpy, columns))) for fw in (plait, torch))
    np.testing.assert_array_equal(np.signbit(ours[theirs == 0]), np.signbit(theirs[theirs == 0]))


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "expm1",
        "log",
        "log1p",
        "log2",
        "sin",
        "cos",
        "tanh",
        "erf",
        "sigmoid",
        "silu",
        "sqrt",
        "rsqrt",
        "exp2",
        "log10",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "asinh",
        "acosh",
        "atanh",
        "erfc",
        "erfinv",
        "lgamma",
        "digamma",
    ],
)
def test_float32_is_accurate_over_its_whole_range(name):
    sizes = np.concatenate([np.geomspace(1e-37, 3e38, 4000), np.linspace(1e-3, 110, 4000)])
    x = np.concatenate([sizes, -sizes]).astype("float32")
    exact = row(torch, name)(torch.from_numpy(x).double()).float().numpy()
    # Near a root of the sine or cosine, the reduction of the argument sets the error.
    atol = 1e-7 if name in ("sin", "cos") else 1e-36
    ours = row(plait, name)(plait.from_numpy(x)).numpy()
    np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=atol)


@pytest.mark.parametrize(
    "name", [name for name in ROWS if arity(name) == 1 and name not in ("sinc", "bitwise_not")]
)
def test_float64_is_accurate_over_its_whole_range(name):
    sizes = np.concatenate([np.geomspace(1e-300, 1e308, 2000), np.geomspace(1e-3, 720, 4000)])
    x = np.concatenate([sizes, -sizes])
    x = x[abs(abs(x) - 710) > 0.5]  # PyTorch's sinh and cosh overflow a little early
    ours, theirs = (to_numpy(row(fw, name)(fw.from_numpy(x))) for fw in (plait, torch))
    np.testing.assert_allclose(
        ours, theirs, rtol=1e-11 if name == "digamma" else 1e-14, atol=1e-300
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_and_their_logarithms_are_exact(dtype):
    whole = np.arange(-120, 121, dtype=dtype)
    assert plait.from_numpy(whole).exp2().tolist() == (2.0 ** whole.astype("float64")).tolist()
    assert plait.from_numpy(whole).exp2().log2().tolist() == whole.tolist()
    tens = plait.tensor([10.0**k for k in range(-20, 21)], dtype=getattr(plait, dtype))
    assert tens.log10().tolist() == list(range(-20, 21))
    bases = np.arange(-25, 26, dtype=dtype)
    assert (plait.from_numpy(bases) ** 5).tolist() == [k**5 for k in range(-25, 26)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
def test_remainders_are_exact(dtype):
    rng = np.random.default_rng(0)
    sizes = np.sort(2 ** rng.uniform(0, 62 if dtype == "int64" else 31, 5000))
    y = (rng.uniform(1, 50, 5000) * rng.choice([-1, 1], 5000)).astype(dtype)
    for x in (sizes * rng.choice([-1, 1], 5000)).astype(dtype), y * np.arange(5000, dtype=dtype):
        a, b = plait.from_numpy(x), plait.from_numpy(y)
        np.testing.assert_array_equal(a.fmod(b).numpy(), np.fmod(x, y))
        np.testing.assert_array_equal((a % b).numpy(), x % y)


def is_differentiable(name):
    if natural_dtype(name) != "float64" or name in ("floor_divide", "heaviside"):
        return False
    return row(torch, name)(*operands(torch, name, "float64")).is_floating_point()


# PyTorch's trigamma has nine digits. test_special.py holds plait's to a better oracle.
ORACLE_ERROR = {"lgamma": 1e-8, "digamma": 1e-8}
DIFFERENTIABLE = [name for name in ROWS if is_differentiable(name)]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives(name):
    shapes = [(3, 1, 5), (4, 5), (3, 4, 1)][: arity(name)]
    values = [random_array(shape, "float64", seed) for seed, shape in enumerate(shapes)]
    if name in ("pow", "log", "log2", "log1p", "sqrt", "rsqrt"):
        values[0] = np.abs(values[0])
    compare(
        lambda fw, *xs: row(fw, name)(*xs) * xs[0],
        *values,
        order=2,
        tolerance=ORACLE_ERROR.get(name),
    )
    compare(lambda fw, *xs: row(fw, name)(*xs), *values, dtype="float32", order=1)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_at_kinks_and_ties(name):
    # These two have no value at -1.
    points = [0, 1, 2] if name in ("acosh", "digamma") else [-1, 0, 1, 2]
    columns = grid(points, arity(name), "float64")
    compare(lambda fw, *xs: row(fw, name)(*xs), *columns, order=1, tolerance=ORACLE_ERROR.get(name))


@lines("""
    x.clamp(y, z)
    x.clamp(min=y) + x.clamp(max=z)
    x.clamp_min(y) + x.clamp_max(z) + y.clamp_min(1) + z.clone().clamp_max_(1)
    x.clamp(0, 2) + y.clamp(min=0) + z.clamp(max=1)
    x.clone().clamp_(y, z) + y.clone().clamp_(0, 2)
""")
def test_derivatives_of_clamp_at_its_bounds(source):
    columns = grid([0, 1, 2], 3, "float64")
    compare(lambda fw, x, y, z: evaluate(fw, source, x=x, y=y, z=z), *columns, order=1)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_derivatives_in_place(name):
    def function(fw, x, *others):
        if fw is torch:
            return row(fw, name)(x, *others) * x
        return getattr(x.clone(), name + "_")(*others) * x

    values = [np.abs(random_array((7,), "float64", seed)) for seed in range(arity(name))]
    compare(function, *values, order=2, tolerance=ORACLE_ERROR.get(name))


@pytest.mark.parametrize("name", ROWS)
def test_forms(name):
    dtype = natural_dtype(name)
    expected = row(torch, name)(*operands(torch, name, dtype))
    x, *others = operands(plait, name, dtype)
    assert_same(getattr(x, name)(*others), expected)

    for out in (plait.empty(0), plait.empty(67, 3).t()):
        out = out.to(getattr(plait, str(expected.dtype).split(".")[1]))
        assert getattr(plait, name)(x, *others, out=out) is out
        assert_same(out, expected)

    meta = row(plait, name)(*(tensor.to("meta") for tensor in (x, *others)))
    assert (meta.device.type, meta.shape, meta.dtype) == ("meta", out.shape, out.dtype)

    assert getattr(x, name + "_")(*others) is x
    assert_same(x, expected.to(getattr(torch, dtype)))


@pytest.mark.parametrize("name", ROWS)
def test_0d_empty_and_number_operands(name):
    dtype = natural_dtype(name)
    for shapes in [(), (), ()], [(0, 3), (3,), (1, 1)], [(5,), (), ()], [(), (5,), ()]:
        compare_outcome(lambda fw, s=shapes: row(fw, name)(*operands(fw, name, dtype, s)))
    if arity(name) > 1:
        *ours, _ = operands(plait, name, dtype)
        *theirs, last = operands(torch, name, dtype)
        assert_same(row(plait, name)(*ours, 3), row(torch, name)(*theirs, last.new_full((), 3)))


OPERATORS = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "xor",
    "or",
    "lt",
    "le",
    "gt",
    "ge",
    "eq",
    "ne",
]


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_operators(name, dtype):
    def tensor(fw):
        return fw.tensor([1, 2, 3, 5], dtype=getattr(fw, dtype))

    plain = getattr(operator, f"__{name}__")
    in_place = getattr(operator, f"__i{name}__", plain)
    for other in [2, 2.5, np.float32(2), np.int64(2), None]:

        def function(fw, other=other):
            x, y = tensor(fw), tensor(fw) + 1 if other is None else other
            results = [plain(x, y), plain(y, x)]
            return results, in_place(x, y) is x, x

        compare_outcome(function)


@pytest.mark.parametrize("first", ALL_DTYPES)
@pytest.mark.parametrize("name", ["mul", "true_divide", "lt", "result_type"])
def test_promotion(name, first):
    for second in ALL_DTYPES:
        for shapes in [((4,), (4,)), ((4,), ()), ((), ())]:
            a, b = (
                f"r(*{shape}, dtype='{dtype}')"
                for shape, dtype in zip(shapes, (first, second), strict=True)
            )
            check(f"fw.{name}({a}, {b}.to(fw.bool).to(fw.{second}))")
    for number in True, 3, 2.5:
        for shape in (4,), ():
            check(f"fw.{name}(r(*{shape}, dtype='{first}'), {number})")


@pytest.mark.parametrize("first", ALL_DTYPES)
def test_casts_of_results(first):
    for second in ALL_DTYPES:
        x, y = f"r(5, dtype='{first}')", f"r(5, dtype='{second}')"
        for source in f"{x}.mul_({y})", f"fw.mul({x}, {x}, out={y})", f"fw.lt({x}, {x}, out={y})":
            compare_outcome(lambda fw, source=source: evaluate(fw, source))


@st.composite
def layouts(draw, shape, dtypes=("float32", "float32", "float64", "int8")):
    """A function that makes a tensor of `shape`, with its dimensions in any order and with gaps."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2])) for _ in shape]
    dtype = draw(st.sampled_from(dtypes))
    whole = random_array([shape[d] * steps[d] for d in order], dtype, len(shape))

    def make(fw):
        tensor = fw.tensor(whole).permute([order.index(d) for d in range(len(shape))])
        return tensor[tuple(slice(None, None, step) for step in steps)]

    return make


@given(arrays.mutually_broadcastable_shapes(num_shapes=3, max_dims=5, max_side=4), st.data())
def test_broadcasting_and_result_strides(shapes, data):
    # With mixed dtypes, PyTorch orders a few results by the strides of its temporary casts.
    a, b, c = (data.draw(layouts(shape, ["float32"])) for shape in shapes.input_shapes)
    compare_outcome(lambda fw: [-a(fw), a(fw) * b(fw), b(fw) < c(fw)], strides=True)
    compare_outcome(lambda fw: fw.where(a(fw) > 0, b(fw), c(fw)), strides=True)


def test_float32_exp_errs_by_about_one_unit_in_the_last_place():
    x = np.linspace(-110, 88.72, 1_000_001, dtype="float32")
    exact = np.exp(x.astype("float64"))
    error = np.abs(plait.from_numpy(x).exp().numpy() - exact)
    assert (error / np.spacing(exact.astype("float32"))).max() < 1.5


@lines("""
    x, b = r(1500, 3), r(3); x * b, fw.addcmul(b, x, b), x[:, :2] + b[:2], x.mul_(b)
    r(2, 40, 3, 3, 3).permute(0, 3, 1, 4, 2).contiguous() * 2
    r(2, 40, 3, 5, 2)[:, :, :2, :3] + r(40, 1, 3, 1)
""")
def test_short_rows(source):
    check(source)


@given(st.lists(st.sampled_from([1, 3, 16, 33, 70]), min_size=1, max_size=3), st.data())
def test_many_tiles_in_any_layout(shape, data):
    narrow = [data.draw(st.sampled_from([1, size, size])) for size in shape]
    a, b = data.draw(layouts(shape)), data.draw(layouts(narrow))
    compare_outcome(lambda fw: [a(fw) * b(fw), a(fw).copy_(b(fw) > 0), a(fw).mul_(b(fw) > 0)])


@lines("""
    fw.add(r(5), r(5), alpha=-2.5), fw.sub(r(5), 2, alpha=3), fw.add(T([1]), T([2]), alpha=3)
    fw.addcmul(r(5), r(5), r(5), value=0.5), fw.addcdiv(r(5), r(5), r(5), value=-2)
    +r(3), -r(3), abs(r(3)), ~r(3, dtype='int8'), ~r(9, dtype='bool')
    [r(40).abs() ** k for k in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, -3, 1.7)]
    T([2, -1, 1, 0]) ** T([-1, -3, -2, 0]), 2 ** T([0, 62]), T([3]) ** 39
    [fw.div(r(50), r(50), rounding_mode=mode) for mode in (None, 'trunc', 'floor')]
    [T([7, -7, 0]).div(T([[2], [-2]]), rounding_mode=m) for m in (None, 'trunc', 'floor')]
    x = r(5); x.div_(0.3, rounding_mode='floor') is x, x, x.div_(2)
    T([1.0], dtype=fw.float64) // 0.1, T([2**62 + 1]) // 3, T([2**62 + 1]) % -7
    x = r(20); x.clamp(-0.5, 0.5), x.clamp(min=0), x.clamp(max=0), x.clamp(1, -1), x.clamp_(0, 1)
    r(9).clamp(r(9), r(2, 9)), T([1, 5]).clamp(1.5, 3), T([nan, 1]).clamp(0, 2), r(2).clamp(nan, 1)
    T([1, 200], dtype=fw.uint8).clamp(-1, 300), T([True, False]).clamp(0, 1)
    T([0.5, 1.5, 2.5, -0.5, inf, nan]).round(), T([3]).round(), r(5).round_()
    [(r(30) * 1000).round(decimals=k) for k in (-2, 1, 3)]
    c = r(5) > 0; fw.where(c, 1, 2.5), fw.where(c, r(5, dtype='int8'), 0), r(5).where(c, r(2, 1))
    r(3, 1).masked_fill(r(4) > 0, -inf), r(3, 4).masked_fill_(r(4) > 0, T(2.0))
    T([1, 2]).masked_fill(T([True, False]), 7.9), T([False]).masked_fill(T([True]), 0.5)
    [F.gelu(r(99, dtype='float32') * 4, approximate=how) for how in ('none', 'tanh')]
    x = T([1, 1, inf, inf, nan, 0]); fw.isclose(x, T([1 + 1e-6, 1.1, inf, -inf, nan, 1e-9]))
    x = T([nan, 1]); x.isclose(x, equal_nan=True), x.allclose(x), fw.allclose(x, x, equal_nan=True)
    T([10, 20]).isclose(T([11, 30]), rtol=0.1), fw.allclose(r(3), r(3), atol=100)
    x = r(3); x.equal(x.clone()), fw.equal(x, x[:2]), fw.equal(x, -x), T([1]).equal(T([1.0]))
    T([0.1], dtype=fw.float16) == 0.1, T([0.1], dtype=fw.bfloat16) == 0.1, T([0.1]) == 0.1
    T([2**62]) < T([2**62 + 1]), T([2**62 + 1]) == 2**62, T([0.0]).logical_or(T([1e-30]))
    x = T([100], dtype=fw.int8); fw.add(x, x, out=fw.empty(1, dtype=fw.int64))
    x = r(4); x.add_(x), x.mul_(x), fw.sub(1, x, out=x)
    T([True, False]) + T([True, False]), T([True, False]) * True, T([True]) + 1
""")
def test_options(source):
    check(source)


@lines("""
    fw.div(x, y, rounding_mode='trunc') + fw.div(x, y, rounding_mode='floor') + x.round() * y
    x.clamp(-0.5, 0.5) * y.clamp(min=0) + x.clamp(y, y.cos())
    fw.where(x > 0, x * x, y.exp()) + fw.where(y > 0, x, 2) * y
    x.masked_fill(y > 0, 3) * x.clone().masked_fill_(y < 0, y.sum())
    F.gelu(x) * F.gelu(y, approximate='tanh')
    fw.add(x, y, alpha=3) * fw.sub(x, y, alpha=0.5) * x.addcmul(x, y, value=2)
    x ** 2 + 2 ** y + y ** 3 + x ** 0 + 1 / x + (3 - y) * F.leaky_relu(x, 0.3)
    x * (y > 0) + x * y.long()
""")
def test_derivatives_of_options(source):
    x, y = random_array((2, 9), "float64", 1), random_array((9,), "float64", 2)
    compare(lambda fw, x, y: evaluate(fw, source, x=x, y=y), x, y, order=3)


def test_overlapping_operands_are_read_before_they_are_written():
    x, values = plait.arange(5000.0), np.arange(5000.0, dtype="float32")
    x[1:].add_(x[:-1])
    values[1:] += values[:-1]
    square, expected = x[:2500].view(50, 50), values[:2500].reshape(50, 50)
    square.sub_(square.t()).mul_(square[1])
    expected -= expected.T
    expected *= expected[1]
    np.testing.assert_array_equal(x.numpy(), values)


def test_integer_numbers_are_not_wrapped_before_use():
    x = plait.tensor([44, 255], dtype=plait.uint8)
    assert [(x == 300).tolist(), (x > -1).tolist()] == [[False, False], [True, True]]


def test_a_failed_division_changes_nothing():
    x, divisors = plait.full((5000,), 8), plait.arange(4999, -1, -1)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        x.floor_divide_(divisors)
    assert (x == 8).all()


def test_resizing_a_used_out_warns():
    with pytest.warns(UserWarning, match=r"add: `out` was resized from \[2\] to \[3\]"):
        assert plait.add(plait.ones(3), 1, out=plait.ones(2)).tolist() == [2, 2, 2]


@error_lines(r"""
    r(2, 3) + r(4) -> add: .*\[2, 3\] and \[4\]
    r(3).add_(r(2, 3)) -> add: .*\[3\].*\[2, 3\]
    r(1).expand(3).add_(1) -> add: more than one element
    T([1]).add_(0.5) -> add: .*float32.*int64
    T([1]).div_(2) -> float32.*int64
    fw.exp(r(1), out=T([1])) -> exp: .*float64.*int64
    fw.exp(leaf(1), out=r(1)) -> exp: .*out=
    fw.add(T([1]), T([1]), alpha=0.5) -> add: .*0.5
    T([True]) - T([True]) -> sub: .*bool
    -T([True]) -> neg: .*bool
    r(2) & r(2) -> bitwise_and: .*float64
    T([1]) // 0 -> ZeroDivisionError
    T([1]) % T([0]) -> ZeroDivisionError
    T([2]) ** -1 -> pow: .*-1
    r(2).div(2, rounding_mode='up') -> div: .*up
    r(2).clamp() -> clamp: .*neither
    T([1], dtype=fw.uint8).clamp(min=300) -> clamp.*300
    T([1], dtype=fw.int8).clamp(-300, -200) -> clamp.*-[23]00
    fw.where(r(2), 1, 2) -> where: .*float64
    r(2).masked_fill(r(2), 1) -> masked_fill: .*float64
    r(2).masked_fill(r(2) > 0, r(2)) -> masked_fill: .*\[2\]
    r(2).masked_fill_(r(3, 2) > 0, 1) -> masked_fill: .*\[3, 2\]
    r(2, dtype='float16').masked_fill(r(2) > 0, -1e9) -> masked_fill: .*float16
    F.gelu(r(2), approximate='fast') -> gelu: .*fast
    fw.isclose(r(2), T([1, 2])) -> isclose: .*float64 and int64
    fw.isclose(r(2), r(2), rtol=-1) -> isclose: .*-1
    r(2) + r(2).to('meta') -> add: .*cpu and meta
    r(2) + 'a' -> str
    r(2) < None -> NoneType
    fw.exp([1.0]) -> exp
    fw.add(r(2), None) -> add
""")
def test_errors(source, match):
    check_error(source, match)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@lines("""
    x + y, x * y, x.sub(y, alpha=77), x.addcmul(y, y), x + 100, -x, x.abs(), x.sign(), x.square()
    x.maximum(y), x.clamp(3, 100), x & y, ~x, x < y, fw.where(x > 5, x, y), x.logical_xor(y)
    x * y.to(fw.int8), x * (y > 0), (x > 0) + (y > 0), x.bool(), x.short(), x.byte(), x.signbit()
""")
def test_small_integers_over_many_tiles(source, dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    x, y = rng.integers(limits.min, limits.max, (2, 9001), dtype, endpoint=True)
    compare(lambda fw, x, y: evaluate(fw, source, x=x, y=y), x, y)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gcd_of_any_size(dtype):
    rng = np.random.default_rng(0)
    bits = np.sort(rng.integers(0, np.iinfo(dtype).bits - 6, 4000))
    a, b = (rng.integers(-(2**bits), 2**bits, (2, 4000)) * rng.integers(1, 64, 4000)).astype(dtype)
    np.testing.assert_array_equal(plait.from_numpy(a).gcd(plait.from_numpy(b)), np.gcd(a, b))
