"""What the op table's small, regular matrices do not reach."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import plait
from graph_kit import deferring_all, graph_runs
from plait import linalg

DTYPES = ["float32", "float64", "complex64", "complex128"]


def random(*shape, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if "complex" in dtype:
        values = values + 1j * rng.standard_normal(shape)
    return (values / math.sqrt(max(shape[-1], 1))).astype(dtype)


def array(x):
    return x.detach().resolve_conj().numpy()


def listed(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def assert_same(ours, theirs, tolerance):
    for x, y in zip(listed(ours), listed(theirs), strict=True):
        x, y = array(x), array(y)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        scale = np.abs(y[np.isfinite(y)]).max(initial=1)
        np.testing.assert_allclose(x, y, rtol=0, atol=tolerance * scale)


def shifted(fw, a):
    return a + 4 * fw.eye(*a.shape[-2:], dtype=a.dtype)


def definite(fw, a):
    return shifted(fw, a @ a.mH)


def eig(fw, a):
    values, vectors = fw.linalg.eig(a)
    return fw.linalg.solve(vectors, vectors * values.exp().unsqueeze(-2), left=False)


def eigh(fw, a):
    values, vectors = fw.linalg.eigh(a + a.mH, "U")
    return values, vectors * values.exp().unsqueeze(-2) @ vectors.mH


def svd(fw, a):
    u, s, vh = fw.linalg.svd(a)
    k = s.shape[-1]
    return s, u[..., :k] * s.square().unsqueeze(-2) @ vh[..., :k, :]


def lu_solve(fw, a):
    factors = fw.linalg.lu_factor(shifted(fw, a).flip(-2))
    ways = [(left, adjoint) for left in (False, True) for adjoint in (False, True)]
    return [fw.linalg.lu_solve(*factors, a, left=left, adjoint=adjoint) for left, adjoint in ways]


def solve_triangular(fw, a):
    ways = [(upper, left) for upper in (False, True) for left in (False, True)]
    t = shifted(fw, a)
    return [fw.linalg.solve_triangular(t, a, upper=upper, left=left) for upper, left in ways]


def cholesky(fw, a):
    lower, upper = (fw.linalg.cholesky(definite(fw, a), upper=side) for side in (False, True))
    return lower, upper, fw.cholesky_solve(a, upper, upper=True), fw.cholesky_inverse(lower)


def reflections(fw, a):
    a = a if a.shape[-2] >= a.shape[-1] else a.mT
    tau = a[..., 0, :] / 2
    return (
        fw.linalg.householder_product(a, tau),
        fw.ormqr(a, tau, a, transpose=True),
        fw.ormqr(a, tau, a.mT, left=False),
    )


def cond(fw, a):
    # PyTorch cannot differentiate the orders that need an inverse.
    orders = (2, -2) if a.requires_grad else (-2, 1, "nuc", math.inf)
    return [fw.linalg.cond(shifted(fw, a), p) for p in orders]


def lstsq(driver):
    def call(fw, a):
        found = fw.linalg.lstsq(shifted(fw, a), a[..., :2] * a[..., :2], driver=driver)
        return found if not a.requires_grad else found.solution

    return call


SQUARE = {
    "cholesky": cholesky,
    "solve_triangular": solve_triangular,
    "solve": lambda fw, a: [
        fw.linalg.solve(shifted(fw, a).flip(-1), a, left=left) for left in (False, True)
    ],
    "inv": lambda fw, a: fw.linalg.inv(shifted(fw, a).flip(-1)),
    "det": lambda fw, a: fw.linalg.det(shifted(fw, a).flip(-1) / 4),
    "slogdet": lambda fw, a: fw.linalg.slogdet(shifted(fw, a).flip(-1)),
    "logdet": lambda fw, a: fw.logdet(shifted(fw, a)),
    "lu_solve": lu_solve,
    "eigh": eigh,
    "eig": eig,
    "matrix_exp": lambda fw, a: [fw.matrix_exp(a * scale) for scale in (0.003, 0.05, 0.3, 4)],
    "matrix_sqrth": lambda fw, a: fw.linalg.matrix_sqrth(definite(fw, a)),
    "matrix_power": lambda fw, a: shifted(fw, a).matrix_power(-3),
    "cond": cond,
}
RECTANGULAR = {
    "lu": lambda fw, a: fw.linalg.lu(shifted(fw, a).flip(-2)),
    "qr": lambda fw, a: fw.linalg.qr(shifted(fw, a)),
    "reflections": reflections,
    "svd": svd,
    "pinv": lambda fw, a: fw.linalg.pinv(shifted(fw, a)),
    "polar": lambda fw, a: fw.linalg.polar(shifted(fw, a.mT if a.shape[-2] < a.shape[-1] else a)),
    "norms": lambda fw, a: [
        fw.linalg.norm(a, order, (-1, -2), keepdim=True) for order in (2, -2, "nuc")
    ],
    **{driver: lstsq(driver) for driver in ("gels", "gelsy", "gelsd", "gelss")},
}
FUNCTIONS = SQUARE | RECTANGULAR


def shapes_for(name, n):
    return [(n, n)] if name in SQUARE else [(n + 2, n), (n, n + 3)]


def compare(name, a, tolerance):
    function = FUNCTIONS[name]
    assert_same(function(plait, plait.tensor(a)), function(torch, torch.tensor(a)), tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_on_both_sides_of_the_tiny_sizes(name, dtype):
    for n in (1, 4, 9, 20):
        for shape in shapes_for(name, n):
            compare(name, random(3, 2, *shape, dtype=dtype), 3000 * np.finfo(dtype).eps)


@pytest.fixture
def three_threads():
    before = plait.get_num_threads()
    plait.set_num_threads(3)
    yield
    plait.set_num_threads(before)


@pytest.mark.parametrize("name", ["cholesky", "solve", "eigh", "qr", "svd"])
@pytest.mark.parametrize("dtype", ["float64", "complex64"])
def test_matrices_that_threads_share(name, dtype, three_threads):
    shape = shapes_for(name, 403)[0]
    compare(name, random(*shape, dtype=dtype), 3000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["cholesky", "solve", "eigh", "svd", "gelsy", "matrix_exp"])
def test_batches_that_threads_share(name, three_threads):
    compare(name, random(1000, *shapes_for(name, 3)[0]), 1e-11)


def derivatives(fw, function, a):
    """The gradient of a loss, and that of a loss of the gradient."""

    def loss(results):
        terms = [
            (y * fw.tensor(random(*y.shape, 1, dtype=array(y).dtype.name, seed=i)[..., 0])).real
            for i, y in enumerate(listed(results))
        ]
        return sum(term.sum() for term in terms)

    x = fw.tensor(a, requires_grad=True)
    (first,) = fw.autograd.grad(loss(function(fw, x)), x, create_graph=True)
    return first, *fw.autograd.grad(loss(first), x)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_complex_derivatives(name):
    function = FUNCTIONS[name]
    for shape in shapes_for(name, 3):
        a = random(2, *shape, dtype="complex128")
        assert_same(derivatives(plait, function, a), derivatives(torch, function, a), 1e-9)

        x, step = plait.tensor(a), plait.tensor(random(*a.shape, dtype="complex128", seed=1))

        def floats(x):
            results = listed(function(plait, x))
            return [y for y in results if y.is_complex() or y.is_floating_point()]

        ends = zip(floats(x + 1e-6 * step), floats(x - 1e-6 * step), strict=True)
        expected = [(high - low) / 2e-6 for high, low in ends]
        assert_same(plait.func.jvp(floats, (x,), (step,))[1], expected, 1e-7)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("hermitian", [False, True])
def test_ldl_of_an_indefinite_matrix(dtype, hermitian):
    a = random(3, 6, 6, dtype=dtype)
    a = (a + (a.conj() if hermitian else a).mT) * (1 - np.eye(6))
    b = random(3, 6, 2, dtype=dtype)
    packed, pivots = linalg.ldl_factor(plait.tensor(a), hermitian=hermitian)
    assert (pivots < 0).any()
    x = linalg.ldl_solve(packed, pivots, plait.tensor(b), hermitian=hermitian)
    np.testing.assert_allclose(array(x), np.linalg.solve(a, b), atol=1e-10)


@pytest.mark.parametrize(
    "matrix",
    [[[1, 2], [2, 4]], [[0, 0], [0, 0]], [[0]], [[1, 2, 3], [0, 0, 0], [4, 5, 7]], np.eye(3)],
)
def test_determinant_has_its_gradient_at_singular_matrices(matrix):
    a = np.array(matrix, float)
    n = len(a)
    # It is linear in each element, so differences are exact.
    steps = np.eye(n * n).reshape(-1, n, n)
    cofactors = (np.linalg.det(a + steps) - np.linalg.det(a)).reshape(n, n)
    x = plait.tensor(a, requires_grad=True)
    for create_graph in (False, True):
        (found,) = plait.autograd.grad(x.det(), x, create_graph=create_graph)
        np.testing.assert_allclose(array(found), cofactors, atol=1e-12)
    if n > 1 and a.any():
        assert plait.autograd.gradgradcheck(plait.det, x)


@pytest.mark.parametrize(
    "function",
    [lambda a: linalg.matrix_sqrth((a + a.mT) / 2), linalg.polar, linalg.pinv, plait.matrix_exp],
)
def test_derivatives_where_all_eigenvalues_are_equal(function):
    x = plait.eye(3, dtype=plait.float64, requires_grad=True)
    assert plait.autograd.gradcheck(function, x)
    assert plait.autograd.gradgradcheck(function, x)


def test_cholesky_inverse_of_a_factor_with_a_complex_diagonal():
    factor = np.tril(random(4, 4, dtype="complex128")) + 2j * np.eye(4)
    found = plait.cholesky_inverse(plait.tensor(factor))
    np.testing.assert_allclose(array(found), np.linalg.inv(factor @ factor.conj().T), atol=1e-12)


def test_rank_deficient_matrices():
    a, b = random(4, 6, 2) @ random(4, 2, 5, seed=1), random(4, 6, 3)
    x = plait.tensor(a)
    assert linalg.matrix_rank(x).tolist() == [2] * 4
    assert linalg.matrix_rank(x @ x.mT, hermitian=True).tolist() == [2] * 4
    assert linalg.matrix_rank(x, plait.tensor([1e-9, 1e9, 1e-9, 1e9])).tolist() == [2, 0, 2, 0]
    expected = np.linalg.pinv(a, 1e-10)
    np.testing.assert_allclose(array(linalg.pinv(x)), expected, atol=1e-10)
    found = linalg.pinv(-x @ x.mT, 1e-10, hermitian=True)
    np.testing.assert_allclose(array(found), -expected.mT @ expected, atol=1e-9)
    for driver in (None, "gelsd", "gelss"):
        found = linalg.lstsq(x, plait.tensor(b), driver=driver)
        np.testing.assert_allclose(array(found.solution), expected @ b, atol=1e-10)
        assert (found.rank.tolist(), found.residuals.shape) == ([2] * 4, (0,))
    singular = plait.ones(2, 2)
    assert linalg.cond(singular, 1).item() == math.inf
    assert [y.item() for y in linalg.slogdet(singular)] == [0, -math.inf]


@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (2, 0, 3)], ids=str)
def test_empty_matrices(shape):
    names = ["svd", "svdvals", "qr", "lu", "pinv", "matrix_rank"]
    if shape[-1] == shape[-2]:
        names += ["cholesky", "inv", "det", "slogdet", "eigh", "eig", "matrix_exp", "ldl_factor"]
    for name in names:
        assert_same(*(getattr(fw.linalg, name)(fw.ones(shape)) for fw in (plait, torch)), 0)


def with_one_bad(n, value):
    a = np.tile(np.eye(n), (2, 3, 1, 1))
    a[1, 1, 1, 1] = value
    return a


FAILURES = {
    "cholesky": (lambda fw, a: fw.linalg.cholesky(a), -1),
    "cholesky of NaN": (lambda fw, a: fw.linalg.cholesky(a), math.nan),
    "cholesky_ex": (lambda fw, a: fw.linalg.cholesky_ex(a, check_errors=True), 0),
    "cholesky_inverse": (lambda fw, a: fw.cholesky_inverse(a), 0),
    "inv": (lambda fw, a: fw.linalg.inv(a), 0),
    "solve": (lambda fw, a: fw.linalg.solve(a, a), 0),
}


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("name", FAILURES)
def test_failures_are_worded_as_in_pytorch(name, n):
    function, value = FAILURES[name]
    for a in (with_one_bad(n, value), with_one_bad(n, value)[1, 1]):
        with pytest.raises(linalg.LinAlgError) as ours:
            function(plait, plait.tensor(a))
        with pytest.raises(torch.linalg.LinAlgError) as theirs:
            function(torch, torch.tensor(a))
        assert str(ours.value) == str(theirs.value).removeprefix("torch.")


@pytest.mark.parametrize(
    ("function", "value"),
    [
        *((f, math.nan) for f in (linalg.svd, linalg.eigh, linalg.eig, linalg.pinv)),
        (linalg.svdvals, math.inf),
        (linalg.lu_factor, 0),
        (linalg.ldl_factor, 0),
        (linalg.matrix_sqrth, -1),
        (lambda a: linalg.lstsq(a, a), math.inf),
        (lambda a: linalg.lstsq(a, a, driver="gels"), 0),
        (plait.vmap(linalg.inv), 0),
    ],
)
def test_a_failure_names_its_batch_element(function, value):
    with pytest.raises(linalg.LinAlgError, match="Batch element 4") as caught:
        function(plait.tensor(with_one_bad(3, value)))
    assert isinstance(caught.value, RuntimeError)
    assert type(pickle.loads(pickle.dumps(caught.value))) is linalg.LinAlgError


@pytest.mark.parametrize("n", [3, 20])
def test_ex_functions_report_in_place_of_raising(n):
    a = plait.tensor(with_one_bad(n, 0))
    expected = [[0, 0, 0], [0, 2, 0]]
    for function in (linalg.cholesky_ex, linalg.inv_ex, linalg.lu_factor_ex, linalg.ldl_factor_ex):
        assert function(a).info.tolist() == expected
    assert linalg.solve_ex(a, a).info.tolist() == expected


def test_checks_are_made_within_one_graph(tmp_path):
    def function(a):
        return linalg.inv(linalg.cholesky(a * 2) + 0).sum()

    good, bad = (plait.tensor(with_one_bad(3, value)) for value in (2, -1))
    compiled = deferring_all(function)
    graphs, result = graph_runs(lambda: compiled(good))
    assert (graphs, result.item()) == (1, pytest.approx(function(good).item()))
    plait.trace(function, good).save(tmp_path / "graph")
    for form in (compiled, plait.Graph.load(tmp_path / "graph")):
        with pytest.raises(linalg.LinAlgError, match="Batch element 4.*order 2"):
            form(bad)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: linalg.inv(a[:2]), "square"),
        (lambda a: linalg.qr(a[0]), "at least 2 dimensions"),
        (lambda a: linalg.det(a.half()), "float32, float64"),
        (lambda a: linalg.solve(a, a.double()), "same dtype"),
        (lambda a: linalg.solve(a, a[:2]), "equally many rows"),
        (lambda a: linalg.lu(a, pivot=False), "pivot=True"),
        (lambda a: linalg.svd(a, driver="gesvd"), "driver=None"),
        (lambda a: linalg.lu_solve(a, plait.tensor([1, 4, 3]).int(), a), r"in \[1, 3\]"),
        (lambda a: linalg.ldl_solve(a, plait.tensor([1, 2, -3]).int(), a), "pairs"),
        (lambda a: plait.geqrf(a.requires_grad_()).a.sum().backward(), "not implemented"),
        (
            lambda a: linalg.qr(a[:, :2].requires_grad_(), "complete").Q.sum().backward(),
            "not implemented",
        ),
        (
            lambda a: linalg.svd((a.cumsum(0) * 1j).requires_grad_()).U.real.sum().backward(),
            "depends on that factor",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(plait.eye(3))


def test_older_forms():
    a = random(2, 4, 3)
    for call in (
        lambda fw, x: x.svd(compute_uv=False),
        lambda fw, x: x.lu(get_infos=True),
        lambda fw, x: fw.lu_unpack(*x.lu(), unpack_data=False),
        lambda fw, x: fw.linalg.qr(x, "r"),
        lambda fw, x: fw.linalg.qr(x, "complete"),
        lambda fw, x: x[0].norm("nuc"),
    ):
        assert_same(call(plait, plait.tensor(a)), call(torch, torch.tensor(a)), 1e-12)
    out = (plait.empty(0), plait.empty(0), plait.empty(0))
    assert linalg.svd(plait.eye(2) * 2, out=out).S is out[1]
    assert out[1].tolist() == [2, 2]


def test_autocast_computes_in_float32():
    a = plait.tensor(random(5, 5, dtype="float32"))
    with plait.autocast("cpu"):
        found = linalg.pinv(a), linalg.inv(a.bfloat16())
    assert_same(found, (linalg.pinv(a), linalg.inv(a.bfloat16().float())), 0)


def test_openblas_is_loaded_late_and_starts_no_thread():
    program = """
import os, numpy, plait
plait.set_num_threads(1)
def state():
    loaded = "libplait_openblas" in open("/proc/self/maps").read()
    return loaded, len(os.listdir("/proc/self/task")), os.sched_getaffinity(0)
before = state()
plait.linalg.svd(plait.rand(200, 200))
assert not before[0] and state() == (True, *before[1:]), (before, state())
assert numpy.allclose(numpy.linalg.inv(numpy.eye(50) * 2), numpy.eye(50) / 2)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize(("rows", "columns"), [(40, 25), (25, 40)])
def test_a_matrix_of_low_rank_is_recovered_beneath_noise(rows, columns, dtype):
    clean = random(2, rows, 3, dtype=dtype) @ random(2, 3, columns, dtype=dtype, seed=1)
    noisy = clean + 1e-7 * random(2, rows, columns, dtype=dtype, seed=2)
    shift = random(columns, dtype=dtype, seed=3)
    u, s, v = plait.svd_lowrank(plait.tensor(noisy + shift), 3, M=plait.tensor(shift))
    np.testing.assert_allclose((u * s[:, None] @ v.mH).numpy(), clean, atol=1e-6)
    centered = noisy - noisy.mean(-2, keepdims=True)
    sizes = plait.pca_lowrank(plait.tensor(noisy))[1].numpy()
    np.testing.assert_allclose(sizes, np.linalg.svd(centered)[1][:, :6], atol=1e-6)


@pytest.mark.parametrize("name", ["svd_lowrank", "pca_lowrank"])
def test_at_full_rank_the_random_projection_does_not_show(name):
    def run(fw):
        a = fw.tensor(random(2, 7, 3), requires_grad=True)
        u, s, v = getattr(fw, name)(a, q=3)
        (s.sum() + (u @ v.mT).sin().sum()).backward()
        return s.detach().numpy(), a.grad.numpy()

    for ours, theirs in zip(run(plait), run(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
