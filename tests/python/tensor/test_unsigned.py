"""uint16, uint32 and uint64, with values from both ends of their ranges."""

import copy
import itertools
import operator
import pickle

import numpy as np
import pytest
import safetensors.numpy
import torch

import plait
from op_table import all_rows
from plait.nn import functional as F
from plait.utils.data import DataLoader, default_collate

pytestmark = pytest.mark.on_devices

UNSIGNED = ["uint16", "uint32", "uint64"]
OTHERS = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
each_dtype = pytest.mark.parametrize("name", UNSIGNED)
# Short calls, and long ones, take different paths.
each_length = pytest.mark.parametrize("length", [20, 3001])


def values(name, length=20, seed=0):
    top, rng = int(np.iinfo(name).max), np.random.default_rng(seed)
    edges = np.array([0, 1, 2, top // 2, top // 2 + 1, top // 2 + 2, top - 1, top], name)
    drawn = rng.integers(0, top, length - len(edges), name, endpoint=True)
    drawn[::3] >>= rng.integers(0, top.bit_length(), len(drawn[::3]), name)
    return rng.permutation(np.concatenate([edges, drawn]))


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_promotion_is_pytorchs():
    for a, b in itertools.product([*UNSIGNED, *OTHERS, "bfloat16"], repeat=2):
        try:
            expected = torch.promote_types(getattr(torch, a), getattr(torch, b))
        except RuntimeError:
            with pytest.raises(RuntimeError, match=f"Promotion for uint16.*{a} and {b}"):
                plait.promote_types(getattr(plait, a), getattr(plait, b))
        else:
            promoted = plait.promote_types(getattr(plait, a), getattr(plait, b))
            assert str(promoted) == str(expected).replace("torch", "plait")


@each_dtype
def test_numbers_go_in_and_out_whole(name):
    dtype, top = getattr(plait, name), int(np.iinfo(name).max)
    assert (plait.iinfo(dtype).min, plait.iinfo(dtype).max, dtype.is_signed) == (0, top, False)
    x = plait.tensor([0, top, np.dtype(name).type(top - 1)], dtype=dtype)
    assert x.tolist() == [0, top, top - 1]
    assert x[1].item() == int(x[1]) == operator.index(x[1]) == top and float(x[1]) == float(top)
    assert repr(x.cpu()) == repr(torch.tensor(x.tolist(), dtype=getattr(torch, name))).replace(
        "torch", "plait"
    )
    assert x.type(x.type()).dtype == dtype
    assert plait.full((2,), top, dtype=dtype).tolist() == [top, top]
    assert plait.full((1,), 0.75 * (top + 1), dtype=dtype).item() == 3 * (top + 1) // 4
    assert plait.arange(top - 2, top, dtype=dtype).tolist() == [top - 2, top - 1]
    assert F.pad(x[:1], (1, 0), value=top).tolist() == [top, 0]
    assert x.masked_fill(x == 0, top - 2).tolist() == [top - 2, top, top - 1]
    assert plait.searchsorted(x.sort().values, top).item() == 2
    x[0] = top
    assert x[0].item() == top
    with pytest.raises((RuntimeError, ValueError), match="overflow"):
        plait.tensor([top + 1], dtype=dtype)


def test_a_number_beyond_int64_needs_uint64_or_floats():
    big, x = 2**63 + 2**40, plait.tensor([1])
    assert (
        plait.add(x.double(), big).item() == F.pad(x.double(), (1, 0), value=big)[0].item() == big
    )
    for call in (
        lambda: plait.tensor([big]),
        lambda: plait.full((1,), big),
        lambda: plait.arange(0, big, 2**62),
        lambda: plait.add(x, big),
        lambda: plait.lt(x, big),
        lambda: x.fill_(big),
        lambda: x[plait.tensor(2**64 - 1, dtype=plait.uint64)],
        lambda: x[np.array([2**64 - 1], np.uint64)],
    ):
        with pytest.raises((RuntimeError, ValueError, IndexError), match="int64"):
            call()


@each_dtype
@each_length
def test_casts(name, length):
    array, dtype = values(name, length), getattr(plait, name)
    x = plait.from_numpy(array)
    for other in [*UNSIGNED, *OTHERS]:
        with np.errstate(over="ignore"):
            expected = array.astype(other)
        assert_equal(x.to(getattr(plait, other)), expected)
        assert_equal(x[::2].expand(3, -1).to(getattr(plait, other))[1], expected[::2])
        if other.startswith("float"):
            # Rounding has taken the largest values out of the range.
            expected = expected[expected.astype(float) < float(int(np.iinfo(name).max) + 1)]
            expected[expected < 100] += 0.75
        assert_equal(plait.from_numpy(expected).to(dtype), expected.astype(name))


def test_a_cast_to_floats_rounds_once():
    ties = [2**63 + 2**39 + d for d in (-1, 0, 1)] + [2**63 + 2**10 + d for d in (-1, 0, 1)]
    x = plait.tensor(ties, dtype=plait.uint64)
    assert x.double().tolist() == [float(tie) for tie in ties]
    assert x.float().tolist()[:3] == [2**63, 2**63, 2**63 + 2**40]
    assert plait.tensor([2**31 + 2**7 + 1], dtype=plait.uint32).float().item() == 2**31 + 2**8


EXACT = """
    a + b; a - b; a * b; -a; abs(a); ~a; a & b; a | b; a ^ b; a << s; a >> s; a < b; a <= b; a == b
    a > top // 2; a >= top; a != top; top - a; fw.maximum(a, b); fw.minimum(a, b); fw.sign(a)
    fw.clip(a, 5, top - 5); fw.where(a > b, a, top); fw.logical_and(a, s); fw.logical_not(a)
    fw.amax(a); fw.amin(a); fw.argmax(a); fw.argmin(a); fw.any(a); fw.all(a); fw.isin(a, b)
    fw.unique(a); fw.argsort(a, stable=True); fw.searchsorted(fw.unique(a), b); fw.diff(a)
    fw.concatenate([a, b]); fw.flip(a, (0,)); fw.roll(a, 3); a[a > b]; fw.tril(a[:16].reshape(4, 4))
    a.sum(dtype=a.dtype); a.cumsum(0, dtype=a.dtype); (a | 1).prod(dtype=a.dtype); a @ b
    fw.amax(a[:20].reshape(4, 5), 0); fw.amin(a[:20].reshape(4, 5), 1)
"""
DIVIDING = "a // (b | 1); a % (b | 1); fw.fmod(a, top - 2); a // 3; fw.gcd(a, b); a ** s; s ** a"


def check_formulas(sources, name, length, wrap=lambda function: function):
    bits = 8 * np.dtype(name).itemsize
    arrays = values(name, length), values(name, length, 1), values(name, length, 2) % (bits + 2)
    for source in sources.strip().replace("\n", ";").split(";"):
        ours, theirs = (
            eval(f"lambda a, b, s: {source}", {"fw": fw, "top": 2**bits - 1}) for fw in (plait, np)
        )
        ours = wrap(ours)
        for _ in range(2):
            result = ours(*map(plait.from_numpy, arrays)).numpy()
            np.testing.assert_array_equal(result, theirs(*arrays), strict=True, err_msg=source)


@each_dtype
@each_length
def test_arithmetic_is_numpys(name, length, device):
    check_formulas(EXACT, name, length)
    if name == "uint64" and device.type != "cpu":
        with pytest.raises(NotImplementedError, match="accelerator cannot compute.*uint64"):
            check_formulas(DIVIDING, name, length)
    else:
        check_formulas(DIVIDING, name, length)


@each_dtype
def test_compiled_arithmetic(name):
    fused = "fw.maximum(a + (top - 3), b) >> s; (a - b < top - 9) & (~a > b); fw.amax(a * b + 1)"
    check_formulas(fused, name, 200, lambda function: plait.compile(function, fullgraph=True))


@each_dtype
def test_results_in_floats_and_totals(name):
    array = values(name, 200)
    x, exact = plait.from_numpy(array), array.astype(np.float64)
    np.testing.assert_allclose((x / 3).numpy(), exact / 3, rtol=1e-6)
    np.testing.assert_allclose((x * 0.5).numpy(), exact / 2, rtol=1e-6)
    np.testing.assert_allclose(x.sum(dtype=plait.float64).item(), exact.sum(), rtol=1e-12)
    np.testing.assert_allclose(x.mean(dtype=plait.float32).item(), exact.mean(), rtol=1e-5)
    np.testing.assert_array_equal(plait.cat([x, x.double()]).numpy(), np.tile(exact, 2))
    total = sum(array.tolist()) % 2**64
    assert x.sum().item() == x.cumsum(0)[-1].item() == total
    assert x.max().sum().item() == np.iinfo(name).max


@each_dtype
@pytest.mark.parametrize("compare", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_with_signed_integers_are_exact(name, compare):
    function, x = getattr(operator, compare), plait.from_numpy(values(name))
    for number in (-1, -(2**63), 0, 2, 2**16, 2**32 - 1, 2**63 - 1):
        expected = [function(value, number) for value in x.tolist()]
        assert function(x, number).tolist() == expected
        assert function(x, plait.tensor(number)).tolist() == expected
    signed = plait.tensor([-1, 0, 127], dtype=plait.int8)
    for value in x:
        assert function(signed, value).tolist() == [function(n, int(value)) for n in (-1, 0, 127)]


def test_uint64_meets_negative_numbers_only_where_they_can_wrap_around():
    x = plait.tensor([5, 2**64 - 1], dtype=plait.uint64)
    assert (x + -1).tolist() == (x - plait.tensor(1)).tolist() == [4, 2**64 - 2]
    for call in (lambda: x // -1, lambda: x.clamp(min=-1), lambda: x.maximum(plait.tensor(-1))):
        with pytest.raises(NotImplementedError, match="no negative number beside uint64"):
            call()


@each_dtype
@pytest.mark.host_only
def test_exchange_and_storage(name, tmp_path):
    array = values(name)
    x = plait.from_numpy(array)
    assert np.shares_memory(x.numpy(), array) and x.numpy().dtype.type is array.dtype.type
    assert_equal(plait.tensor(array.astype(array.dtype.newbyteorder())), array)
    assert_equal(plait.tensor(array, dtype=plait.float64), array.astype(np.float64))
    assert_equal(plait.from_dlpack(torch.from_dlpack(x)), array)
    assert_equal(pickle.loads(pickle.dumps(x)), array)
    assert_equal(copy.deepcopy(x), array)
    assert_equal(default_collate(list(array)), array)
    assert_equal(next(iter(DataLoader([array] * 2, 2, num_workers=1)))[1], array)
    assert_equal(plait.arange(9)[array % 9], (array % 9).astype(np.int64))
    plait.save({"x": x}, path := tmp_path / "x.safetensors")
    assert_equal(plait.load(path)["x"], array)
    np.testing.assert_array_equal(safetensors.numpy.load_file(path)["x"], array, strict=True)


@each_dtype
@pytest.mark.host_only
def test_saved_and_exported_graphs(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    array, top = values(name), int(np.iinfo(name).max)
    x = plait.from_numpy(array)
    plait.trace(lambda x: F.pad(~x, (0, 1), value=top) // (top - 9), x).save(tmp_path / "a.graph")
    expected = np.append(~array, array.dtype.type(top)) // (top - 9)
    assert_equal(plait.Graph.load(tmp_path / "a.graph")(x), expected)

    class Scale(plait.nn.Module):
        def forward(self, x):
            return x.double() / top, x > top - 9, ~x

    plait.onnx.export(Scale(), (x,), path := tmp_path / "a.onnx")
    session = onnxruntime.InferenceSession(path)
    results = session.run(None, {session.get_inputs()[0].name: array})
    for result, tensor in zip(results, Scale()(x), strict=True):
        assert_equal(tensor, result)


ROWS = {label: row for label, row in all_rows().items() if not row.random and row.inputs}
# uint32 is no model for these in uint64. isclose works in float64, and the others are tested above.
READ_HIGH_BITS = ("div", "floor_divide", "floordiv__", "right_shift", "rshift__", "isclose")
# These rows first add a matrix to its transpose, and that sum wraps.
MADE_SYMMETRIC = """
    linalg.cholesky linalg.cholesky_ex linalg.eigh linalg.eigvalsh linalg.matrix_sqrth
"""
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError)


def lacks_model(label, row, name):
    """Whether no other dtype gives the same result for values at the ends of this one's range."""
    if name != "uint64":
        return row.names[0] in MADE_SYMMETRIC.split()
    # The calls of linear algebra divide a sum, to make a matrix symmetric.
    if label.startswith("linalg:") and row.call:
        return True
    # Floats lose the steps between large points. test_calculus_and_histograms.py checks those.
    has_points = row.names[0].endswith(("trapezoid", "gradient")) and len(row.inputs) > 1
    return has_points or row.names[0].endswith(READ_HIGH_BITS)


def run_row(row, name, top):
    """In dtype `name`. Each odd value v becomes top - v, so both ends of the range are present."""
    tensors = []
    for x, tensor in zip(row.inputs, row.tensors(plait, "uint8"), strict=True):
        if x.dtype is None:
            small = tensor.numpy().astype(np.uint64)
            spread = np.where(small % 2 == 1, np.uint64(top) - small, small) if top else small
            if small.ndim > 0 and np.array_equal(small, np.sort(small)):
                spread = np.sort(spread)  # searches need that
            tensor = plait.from_numpy(np.array(spread, name))
        tensors.append(tensor)
    result = row.on_tensors(plait, row.function(plait))(*tensors)
    results = result if isinstance(result, tuple | list) else [result]
    return [np.asarray(y.numpy() if isinstance(y, plait.Tensor) else y) for y in results]


def disagreement(row, name, is_spread):
    """Each dtype is held against a wider one, but uint64 against uint32. That has the same order,
    and the same low bits in sums and products."""
    top = int(np.iinfo(name).max) * is_spread
    try:
        results = run_row(row, name, top)
    except REFUSALS:
        return None
    if name != "uint64" or not is_spread:
        model = "int64", top
    elif floats := [y.dtype for y in results if y.dtype.kind in "fc"]:
        model = np.finfo(floats[0]).dtype.name, top
    else:
        model = "uint32", 2**32 - 1
    for result, expected in zip(results, run_row(row, *model), strict=True):
        if result.dtype.kind in "fc":
            agrees = np.allclose(result, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
        else:
            width = "uint32" if model[0] == "uint32" else result.dtype
            agrees = np.array_equal(result.astype(width), expected.astype(width))
        if not agrees:
            return f"{result.ravel()[:6]} is not {expected.ravel()[:6]}"
    return None


@each_dtype
@pytest.mark.parametrize("is_spread", [False, True])
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:overflow encountered in cast")
def test_every_op_is_right_or_refuses(name, is_spread):
    faults = {
        label: disagreement(row, name, is_spread)
        for label, row in ROWS.items()
        if not (is_spread and lacks_model(label, row, name))
    }
    assert not {label: fault for label, fault in faults.items() if fault}
