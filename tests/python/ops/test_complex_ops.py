"""Every row of the op table on complex and float8 inputs: PyTorch's result, or a clear error."""

import functools
import re

import numpy as np
import pytest
import torch

import plait
from op_table import all_rows
from op_table._row import is_inplace
from plait.testing import check_op

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = {
    label: row
    for label, row in all_rows().items()
    if {"float32", "float64"} & set(row.dtypes) and any(x.dtype is None for x in row.inputs)
}
FAMILIES = sorted({label.partition(":")[0] for label in ROWS})
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)

# These go through all of `check_op`, with the first and plainest row of each.
THOROUGH = """
    add sub mul div pow neg abs square reciprocal sqrt rsqrt exp exp2 expm1 log log1p log2 log10 sin
    cos tan asin acos atan sinh cosh asinh acosh atanh tanh sigmoid sinc logaddexp lerp addcmul
    addcdiv eq isnan isclose where masked_fill clone sum mean prod any cumsum cumprod var logsumexp
    linalg.vector_norm matmul bmm addmm F.linear einsum linalg.vecdot cat stack flip roll tril F.pad
    gather index_select scatter_add index_put Tensor.__getitem__ reshape adjoint diagonal F.conv1d
"""


def inputs_of(row, dtype, only=None):
    """The row's arrays, of which all that take its dtype, or `only` one, gain imaginary parts."""
    rng = np.random.default_rng(0)
    arrays = [x.numpy() for x in row.tensors(torch, str(np.finfo(dtype).dtype))]
    for i, x in enumerate(row.inputs):
        if x.dtype is None and only in (None, i):
            parts = rng.uniform(0.2, 1, arrays[i].shape) * rng.choice([-1, 1], arrays[i].shape)
            arrays[i] = np.array(arrays[i] + 1j * parts, dtype)
    return arrays


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


def as_array(value):
    return value.numpy(force=True) if hasattr(value, "numpy") else np.asarray(value)


def outcome(fw, row, arrays):
    """The results, and the inputs' gradients."""
    tensors = [fw.tensor(array) for array in arrays]
    variables = [
        tensor.requires_grad_()
        for tensor, x in zip(tensors, row.inputs, strict=True)
        if row.order and x.grad and x.dtype is None
    ]
    results = leaves(row.on_tensors(fw, row.function(fw))(*(x.clone() for x in tensors)))
    values = [as_array(y) for y in results]
    live = [y for y in results if getattr(y, "requires_grad", False)]
    if not live:
        return values, []
    rng = np.random.default_rng(1)
    weights = [
        fw.tensor(rng.standard_normal((*y.shape, 2)) @ [1, 1j if y.is_complex() else 0]).to(y.dtype)
        for y in live
    ]
    try:
        gradients = fw.autograd.grad(live, variables, weights, materialize_grads=True)
    except RuntimeError:
        if fw is plait:
            raise
        return values, []
    return values, [as_array(gradient) for gradient in gradients]


def fault_of(row, arrays, may_be_invalid=False):
    try:
        ours = outcome(plait, row, arrays)
    except REFUSALS as error:
        is_clear = may_be_invalid or re.search("complex|dtype", str(error))
        return None if is_clear else f"is unclear: {error}"
    if row.random:
        return None
    try:
        theirs = ([row.on_tensors(np, row.reference)(*arrays)], []) if row.reference else None
        theirs = theirs or outcome(torch, row, arrays)
    except REFUSALS as error:
        is_known = may_be_invalid or row.names[0] in BEYOND_PYTORCH.split()
        return None if is_known else f"must be refused: {error}"
    pairs = [*zip(ours[0], leaves(theirs[0]), strict=True), *zip(ours[1], theirs[1], strict=False)]
    for i, (a, b) in enumerate(pairs):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return f"gives {a.dtype} {a.shape} as value {i}, and not {b.dtype} {b.shape}"
        tolerance = 1e-8 if a.dtype in (np.float64, np.complex128) else 1e-3
        if not np.allclose(a, b, tolerance, tolerance, equal_nan=True):
            return f"differs in value {i}"
    return None


NEED_A_REAL_DIAGONAL = ("cholesky_inverse",)
# PyTorch refuses some complex inputs to these. They only combine ops that are checked here.
BEYOND_PYTORCH = """
    lerp scatter_reduce unique_consecutive nansum bilinear F.max_unpool1d F.max_unpool2d
    F.max_unpool3d select_scatter slice_scatter embedding F.embedding
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_complex_inputs_give_pytorchs_result_or_a_clear_error(family):
    faults = []
    for label, row in ROWS.items():
        # A row that names a complex dtype has inputs that suit it, and test_op_table.py runs those.
        is_covered = "complex128" in row.dtypes or row.names[0] in NEED_A_REAL_DIAGONAL
        if label.partition(":")[0] != family:
            continue
        free = [i for i, x in enumerate(row.inputs) if x.dtype is None]
        for only in [*([] if is_covered else [None]), *(free if len(free) > 1 else [])]:
            if fault := fault_of(row, inputs_of(row, np.complex128, only)):
                faults.append(f"{label} with input {only} complex {fault[:200]}")
        # The dimension of the parts must not be mistaken for one of the tensor's own.
        # PyTorch leaves the elements that `resize_` gains unset.
        for shape in [] if "resize" in label else [(), (1,), (0,)]:
            arrays = [np.resize(x, shape) for x in inputs_of(row, np.complex128)]
            if fault := fault_of(row, arrays, may_be_invalid=True):
                faults.append(f"{label} with shape {shape} {fault[:200]}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("family", FAMILIES)
def test_float8_inputs_give_the_result_of_their_values_or_a_clear_error(family):
    faults = []
    for label, row in ROWS.items():
        if label.partition(":")[0] != family or row.random:
            continue
        op = row.on_tensors(plait, row.function(plait))
        tensors = row.tensors(plait, "float32")
        narrow = [
            tensor if x.dtype else tensor.to(plait.float8_e4m3fn)
            for tensor, x in zip(tensors, row.inputs, strict=True)
        ]
        wide = [x.to(model.dtype, copy=True) for x, model in zip(narrow, tensors, strict=True)]
        try:
            results = leaves(op(*narrow))
        except REFUSALS as error:
            if not re.search("float8|dtype", str(error)):
                faults.append(f"{label} is unclear: {error}")
            continue
        for result, exact in zip(results, leaves(op(*wide)), strict=True):
            a, b = plait.as_tensor(result), plait.as_tensor(exact)
            if a.shape != b.shape or not a.double().allclose(
                b.to(a.dtype).double(), 1e-5, 1e-5, True
            ):
                faults.append(f"{label} differs")
    assert not faults, "\n".join(faults)


@pytest.mark.on_devices
@pytest.mark.parametrize("name", THOROUGH.split())
def test_an_op_in_every_form(name, device):
    row = min((row for row in ROWS.values() if name in row.names), key=lambda row: bool(row.call))
    op, reference = (row.on_tensors(fw, row.function(fw)) for fw in (plait, torch))
    method = getattr(plait.Tensor, f"{name}_", None)
    writes = method and not row.call and not is_inplace(name) and name not in ("abs", "eq")
    check_op(
        op,
        lambda dtype: [plait.tensor(x) for x in inputs_of(row, str(dtype).removeprefix("plait."))],
        lambda *arrays: [as_array(y) for y in leaves(reference(*map(torch.tensor, arrays)))],
        dtypes=(plait.complex128, plait.complex64),
        inplace=row.on_tensors(plait, method) if writes else None,
        order=row.order,
        constants=[i for i, x in enumerate(row.inputs) if not x.grad],
        tolerance=row.tolerance,
        fullgraph=not row.data_dependent,
        device=device,
        skip={"formats", *(["meta"] if row.data_dependent else [])},
    )


UNARY = "sqrt log log1p exp expm1 sin cos tan tanh sinh cosh asin acos atan asinh acosh atanh"


@pytest.mark.parametrize("name", [*UNARY.split(), "abs", "angle", "reciprocal"])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_functions_are_accurate_at_every_size_and_on_both_sides_of_their_cuts(name, dtype):
    sizes = np.array([0, 1e-25, 1e-5, 0.3, 0.999, 1.001, 2, 30])
    if name in ("sqrt", "log", "abs", "angle", "reciprocal", "asinh", "acosh"):
        sizes = np.append(sizes, 1e30)
    parts = np.concatenate([sizes, -sizes])
    z = np.empty((parts.size, parts.size), dtype)
    z.real, z.imag = parts[:, None], parts
    z = z[z != 0]
    exact = getattr(np, re.sub("^a(?=sin|cos|tan)", "arc", name))(z.astype(np.clongdouble))
    if name == "log1p":
        # NumPy's loses what is small beside 1.
        small = z[abs(z) < 0.1].astype(np.clongdouble)
        exact[abs(z) < 0.1] = 2 * np.arctanh(small / (2 + small))
    found = getattr(plait, name)(plait.tensor(z)).numpy()
    np.testing.assert_allclose(found, exact, 20 * np.finfo(dtype).eps, np.finfo(dtype).tiny)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.7, 40, 1j, 2 + 0j])
def test_powers_of_numbers(exponent):
    def run(fw):
        z = fw.tensor([1 + 2j, -0.5 + 0.1j, -1.5, 1j], dtype=fw.complex128, requires_grad=True)
        x = fw.tensor([-2.0, 3.0], dtype=fw.float64)
        results = [z**exponent, (1.5 - 1j) ** z, (-2) ** z, x ** complex(exponent)]
        return [*results, *fw.autograd.grad(functools.reduce(fw.add, results[:3]).abs().sum(), z)]

    for ours, theirs in zip(run(plait), run(torch), strict=True):
        np.testing.assert_allclose(as_array(ours), as_array(theirs), rtol=1e-12)
