import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, compare, random_array
from snippets import check, check_error, compare_outcome, error_lines, evaluate, lines

OVER_MANY = ["sum", "mean", "amax", "amin", "all", "any", "var", "std", "logsumexp"]
OVER_ONE = ["prod", "max", "min", "argmax", "argmin"]
ALL = OVER_MANY + OVER_ONE
DIFFERENTIABLE = [name for name in ALL if name not in ("all", "any", "argmax", "argmin")]

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def check_outcome(source):
    print(source)
    compare_outcome(lambda fw: evaluate(fw, source))


@pytest.mark.parametrize("name", ALL)
def test_every_dtype(name):
    for dtype in ALL_DTYPES:
        if dtype == "bool" and name.startswith("arg"):
            continue
        x = f"r(3, 4, dtype='{dtype}')"
        check_outcome(f"{x}.{name}(0), fw.{name}({x}, dim=-1, keepdim=True)")
        if name != "logsumexp":
            check_outcome(f"{x}.{name}()")


@pytest.mark.parametrize("name", ALL)
def test_0d_empty_meta_and_special_values(name):
    special = "T([[1, nan, nan], [-inf, -inf, -inf], [inf, 0, -inf], [2, 2, 0], [inf, 1, inf]])"
    for x in "r()", "r(0, 3)", "r(3, 0)", "r(1, 1)", "r(2, 3).to('meta')", special:
        for arguments in "dim=0", "dim=-1, keepdim=True", "":
            if arguments or name != "logsumexp":
                check_outcome(f"{x}.{name}({arguments})")


@st.composite
def permuted(draw, sizes):
    """The source of a tensor with its dimensions in any order, and its rank."""
    shape = draw(st.lists(st.sampled_from(sizes), min_size=1, max_size=3))
    order = draw(st.permutations(range(len(shape))))
    step = draw(st.sampled_from([1, 1, 2]))
    return f"r(*{shape})[..., ::{step}].permute({order})", len(shape)


@given(permuted([1, 2, 5, 33, 64]), st.sampled_from(OVER_MANY), st.booleans(), st.data())
def test_any_dimensions_of_any_layout(tensor, name, keepdim, data):
    x, rank = tensor
    dims = data.draw(st.lists(st.integers(0, rank - 1), min_size=1, unique=True))
    x = {"all": f"({x} > -2)", "any": f"({x} > 2)"}.get(name, x)
    check(f"{x}.{name}({dims}, keepdim={keepdim})")


@given(permuted([1, 2, 5, 33]), st.sampled_from(OVER_ONE), st.booleans(), st.data())
def test_one_dimension_of_any_layout(tensor, name, keepdim, data):
    x, rank = tensor
    dim = data.draw(st.integers(-rank, rank - 1))
    check(f"({x} * 2).round().{name}({dim}, keepdim={keepdim})")


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("keepdim", [False, True])
def test_derivatives(name, keepdim):
    def function(fw, x):
        results = [getattr(x, name)(dim=dim, keepdim=keepdim) for dim in (0, -1)]
        results = [result[0] if name in ("max", "min") else result for result in results]
        results.append(x.logsumexp((0, 1, 2)) if name == "logsumexp" else getattr(x, name)())
        return [result.sin() for result in results]

    compare(function, random_array((2, 3, 4), "float64"), order=2)


@pytest.mark.parametrize(
    "source", ["amax(1)", "amin(0)", "max()", "max(1)[0]", "prod(1)", "prod()", "std(1)"]
)
def test_derivatives_with_ties_and_zeros(source):
    x = np.array([[2.0, 2, 0], [0, 0, 1], [1, 1, 1], [0, 0, 0]])
    compare(lambda fw, x: evaluate(fw, f"x.{source}", x=x), x, order=1)


@lines("""
    x = r(3, 4, dtype='float32'); x.sum(dtype=fw.float64), x.sum(1, dtype=fw.int32)
    x = r(3, 4, dtype='int8'); x.mean(dtype=fw.float32), x.prod(1, dtype=fw.float64)
    x = fw.full((300,), 100, dtype=fw.int8); x.sum(), x.sum(dtype=fw.int8), x.sum(dtype=fw.bool)
    x = r(2, 3); x.sum(()), x.sum(None), x.mean(None, True), x.argmax(keepdim=True)
    x = r(5, 4); x.var(0, correction=0), x.std(1, correction=2), x.var(correction=0.5)
    x = r(5, 4); x.var(unbiased=False), x.std(False), x.var(1, False, True), fw.std(x, 0, True)
    x = r(3, 4); x.max(1).values, x.min(dim=0).indices, fw.max(x, -x), x.min(x[0])
    x = r(2, 3, 4); x.sum_to_size(3, 1), x.sum_to_size((1, 1, 4)), x.sum_to_size(2, 3, 4)
    x = fw.full((5000,), 100.0, dtype=fw.float16); x.mean(), x.var(), (x / 100).sum()
    T([2**62, 2**62 - 1]).sum(), T([2**62 + 1, 2**62]).amax(), T([2**62, 2**62 + 1]).argmax()
    T([1000.0, 1000.0]).logsumexp(0), (r(100) + 1e6).var(), T([1e-50], dtype=fw.float64).all()
    r(3, 1).expand(3, 5000).sum(1), r(1, 3).expand(5000, 3).mean(0), r().expand(7, 9).amax(0)
    out = T([]).double(); fw.sum(r(2, 3), 1, out=out) is out, out
""")
def test_options(source):
    check(source)


def test_argmax_of_bools_is_the_first_true():
    assert plait.tensor([False, True, True]).argmax().item() == 1


@pytest.mark.parametrize("shape", [(131, 517), (43, 1031), (9, 19, 33), (3, 9001), (300, 3)])
@pytest.mark.parametrize(
    "source",
    [
        "x.sum(d)",
        "x.norm(1, d)",
        "x.norm(2, d)",
        "x.norm(3, d)",
        "x.amax(d)",
        "x[..., 1:].sum(d)",
        "x[..., ::2].nansum(d)",
        "x[:1].expand_as(x).sum(d)",
        "x.double().norm(1, d)",
    ],
)
def test_rows_that_are_taken_in_groups(shape, source):
    whole_numbers = np.float32(random_array(shape, "int64") % 7 - 3)
    compare(
        lambda fw, x: [eval(source, {"x": x, "d": d}) for d in (-2, -1, ())], whole_numbers, order=0
    )


def test_long_float32_sums_stay_accurate():
    x = plait.full((2**22, 2), 0.1)
    exact = 2**22 * float(np.float32(0.1))
    np.testing.assert_allclose([*x.sum(0).tolist(), x.sum().item() / 2], exact, rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((700_001,), (0,)),
        ((100_003, 7), (0,)),
        ((7, 100_003), (1,)),
        ((301, 2100), (0,)),
        ((64, 5, 2001), (0, 2)),
    ],
)
def test_the_thread_count_changes_no_bit(shape, dims):
    values = random_array(shape)
    x, before, results = plait.from_numpy(values), plait.get_num_threads(), []
    try:
        for threads in (1, 2, 3):
            plait.set_num_threads(threads)
            results.append([x.sum(dims).numpy(), x.var(dims).numpy(), x.amax(dims).numpy()])
    finally:
        plait.set_num_threads(before)
    np.testing.assert_array_equal(results[1:], [results[0]] * 2)
    wide = values.astype("float64")
    exact = [wide.sum(dims), wide.var(dims, ddof=1), wide.max(dims)]
    np.testing.assert_allclose(results[0], exact, rtol=1e-5, atol=1e-4)


@error_lines(r"""
    r(2, 3).sum(2) -> sum: .*\[-2, 1\].*2
    r(2, 3).mean((0, -2)) -> mean: .*distinct
    r(2, 3).argmax(-3) -> argmax: .*-3
    r(2, 3).sum(0.5) -> sum
    T([1]).mean() -> mean: .*int64
    T([1]).std() -> std: .*int64
    r(0).max() -> max: .*\[0\]
    r(0, 2).amin(0) -> amin: .*\[0, 2\]
    r(0, 2).max(0) -> max: .*\[0, 2\]
    r(2, 3).sum_to_size(2) -> sum_to_size: .*\[2, 3\].*\[2\]
""")
def test_errors(source, match):
    check_error(source, match)
