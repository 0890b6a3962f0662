"""The options, edges and errors of the special functions and the less common activations."""

import math
from statistics import NormalDist

import numpy as np
import pytest
import torch

import plait
from oracle import compare
from snippets import check, check_error, error_lines, evaluate, lines

KINKS = [-30, -6, -3, -1.5, -1, -0.5, 0, 0.25, 0.5, 1, 3, 6, 30]


@lines("""
    F.relu6(x), F.hardtanh(x), F.hardtanh(x, -3, 0.5), F.threshold(x, 1, -7)
    F.elu(x, 2), F.celu(x, 0.5), F.celu(x, -9), F.selu(x), F.mish(x)
    F.hardswish(x), F.hardshrink(x), F.softshrink(x, 1), F.tanhshrink(x), F.softsign(x)
    F.softplus(x), F.softplus(x, 2, 5), F.softplus(x, -1), F.logsigmoid(x)
    F.prelu(x, x[3:4]), F.prelu(x.expand(2, 13), x), F.rrelu(x, 0.1, 0.5)
    [f(x * 1, inplace=True) for f in (F.relu6, F.hardtanh, F.elu, F.celu, F.selu, F.mish)]
    [f(x * 1, inplace=True) for f in (F.hardswish, F.rrelu)] + [F.threshold_(x * 1, 0, 2)]
    fw.logit(x, 0.25), (x * 1).logit_(0.1), x.nan_to_num(), fw.rsub(x, 2, alpha=3)
    fw.special.ndtr(x), fw.special.xlog1py(x, x * x), x.cosh() * 1e-9, x.sinh() * 1e-9
    [fw.polygamma(n, x + 0.3) for n in (0, 2, 3)]
""")
def test_derivatives_at_kinks(source):
    compare(
        lambda fw, x: evaluate(fw, source, x=x), np.array(KINKS, float), order=1, tolerance=1e-7
    )


@lines("""
    F.relu6(x), F.hardtanh(x), F.threshold(x, 1, -7), F.elu(x), F.celu(x), F.selu(x), F.mish(x)
    F.hardsigmoid(x), F.hardswish(x), F.hardshrink(x), F.softshrink(x), F.softplus(x)
    F.logsigmoid(x), F.softsign(x), F.tanhshrink(x), x.logit(), x.logit(0.25)
    x.nan_to_num(), x.nan_to_num(1, 2, 3), x.clone().nan_to_num_(neginf=0)
    fw.special.entr(x), fw.special.ndtr(x), fw.special.ndtri(x), fw.special.xlog1py(x[:, None], x)
""")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_values(source, dtype):
    values = np.array([*KINKS, np.nan, np.inf, -np.inf, 1000, -1000], dtype)
    compare(lambda fw, x: evaluate(fw, source, x=x), values)


@lines("""
    x = T([-9, 1, 9]); F.relu6(x), F.hardtanh(x, -1.5, 2.5), F.threshold(x, 1, 5), x.nan_to_num()
    [T([inf, -inf], dtype=d).nan_to_num() for d in (fw.float16, fw.bfloat16)]
    x = T([True, False]); x.square(), x.clamp_min(x.flip(0)), x.clamp_max(x.flip(0)), x.clamp_min(0)
    x = r(4); fw.clamp_min(x, 0, out=r(4)), fw.clamp_max_(x, 0) is x, x
    fw.float_power(T([2, 3]), 2), fw.float_power(2, T([0.5])), r(3).float_power_(2)
    fw.ldexp(T([1, 0, 1e-30, inf]), T([200, 900, 200, -900])), T([3.0]).ldexp(T([0.5]))
    fw.hypot(T([3e30, 3e-30, 5]), T([4e30, 4e-30, 12])) / T([1e30, 1e-30, 1])
    fw.logspace(0, 2, 3, dtype=fw.int64), fw.logspace(0, 3, 7, base=2), fw.logspace(1, 5, 1)
    F.glu(r(4, 3), 0), F.softmin(r(3), 0, dtype=fw.float32), fw.nn.Softmax2d()(r(2, 3, 4))
    m = fw.nn.PReLU(3, 0.5, dtype=fw.float64); m, m(r(2, 3, 4)), list(m.state_dict())
    m = fw.nn.RReLU(0.1, 0.2, True).eval(); m, m(r(9))
""")
def test_options(source):
    check(source)


@pytest.mark.parametrize(
    "layer",
    [
        *("ReLU6(True)", "Hardtanh(-2, 0.5, True)", "Threshold(0.1, 2)", "ELU(2, True)", "CELU(2)"),
        *("SELU(True)", "Mish(True)", "Hardsigmoid()", "Hardswish()", "Softplus(2, 1)", "GLU(0)"),
        *(
            "Softsign()",
            "LogSigmoid()",
            "Hardshrink(1)",
            "Softshrink()",
            "Tanhshrink()",
            "Softmin(1)",
        ),
    ],
)
def test_layers(layer):
    check(f"m, x = fw.nn.{layer}, r(4, 9); m, m(x), x")


@pytest.mark.parametrize(
    ("dtype", "least", "rtol"), [("float32", 1e-37, 1e-6), ("float64", 1e-300, 1e-14)]
)
def test_ndtri_and_ndtr_are_accurate_in_the_tails(dtype, least, rtol):
    p = np.geomspace(least, 0.45, 3000).astype(dtype)
    quantiles = plait.special.ndtri(plait.from_numpy(p))
    np.testing.assert_allclose(
        quantiles.numpy(), [NormalDist().inv_cdf(v) for v in p.tolist()], rtol=rtol
    )
    np.testing.assert_allclose(plait.special.ndtr(quantiles).numpy(), p, rtol=300 * rtol)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_polygamma_is_the_hurwitz_zeta_function(n):
    x = np.concatenate([np.geomspace(1e-5, 1e9, 200), np.arange(-20, 0) + 0.3])
    zeta = torch.special.zeta(n + 1, torch.from_numpy(x)).numpy()
    ours = plait.polygamma(n, plait.from_numpy(x)).numpy()
    np.testing.assert_allclose(ours, (-1) ** (n + 1) * math.factorial(n) * zeta, rtol=1e-13)


def test_results_do_not_overflow_on_the_way():
    x = np.array([-710.4, 710.4])
    np.testing.assert_allclose(plait.from_numpy(x).sinh().numpy(), np.sinh(x), rtol=1e-14)
    np.testing.assert_allclose(plait.from_numpy(x).cosh().numpy(), np.cosh(x), rtol=1e-14)
    assert plait.tensor([0, 2.0**-20]).half().ldexp(plait.tensor(30)).tolist() == [0, 1024]


def test_hardtanh_refuses_a_bound_beyond_the_dtype():
    with pytest.raises(RuntimeError, match=r"hardtanh: .*-1 .*uint8"):
        plait.nn.functional.hardtanh(plait.tensor([0, 9], dtype=plait.uint8))


def test_rrelu_draws_its_slopes_in_training():
    plait.manual_seed(0)
    x = plait.tensor([-1.0, 1.0]).repeat(2000, 1).requires_grad_()
    y = plait.nn.RReLU(0.2, 0.4)(x)
    y.sum().backward()
    assert plait.equal(x.grad, y / x)
    assert (x.grad[:, 1] == 1).all()
    quartiles = np.quantile(x.grad[:, 0].numpy(), [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(quartiles, np.linspace(0.2, 0.4, 5), atol=0.01)


def test_gumbel_softmax_samples_the_distribution():
    logits = plait.tensor([[0.1], [0.2], [0.7]]).log().expand(3, 20000).clone().requires_grad_()
    samples, grads = [], []
    for hard in False, True:
        plait.manual_seed(0)
        samples.append(plait.nn.functional.gumbel_softmax(logits, 0.5, hard, dim=0))
        grads.append(plait.autograd.grad(samples[-1][0].sum(), logits)[0])
    soft, one_hot = (sample.detach().numpy() for sample in samples)
    np.testing.assert_array_equal(one_hot, np.eye(3)[soft.argmax(0)].T)
    np.testing.assert_allclose(one_hot.mean(1), [0.1, 0.2, 0.7], atol=0.015)
    assert plait.equal(*grads)
    torch.manual_seed(0)
    theirs = torch.nn.functional.gumbel_softmax(torch.tensor(logits.tolist()), 0.5, dim=0)
    np.testing.assert_allclose(soft.std(1), theirs.std(1), atol=0.015)


@error_lines(r"""
    F.elu(T([1])) -> elu: .*int64
    F.relu6(T([True])) -> relu6: .*bool
    F.hardtanh(r(2), 2, 1) -> hardtanh: .*2 and 1
    F.celu(r(2), 0) -> celu: .*0
    F.softshrink(r(2), -1) -> softshrink: .*-1
    F.rrelu(r(2), 0.5, 0.1, True) -> rrelu: .*0.5 and 0.1
    F.glu(r(3)) -> glu: .*3
    F.glu(r()) -> glu: .*0-d
    F.prelu(r(2, 3), r(2)) -> prelu: .*3 channels.*\[2\]
    F.prelu(r(2), T([1.0])) -> prelu: .*float64 and float32
    fw.nn.Softmax2d()(r(2, 2)) -> Softmax2d: .*2
    fw.polygamma(-1, r(2)) -> polygamma: .*-1
    T([1.0]).float_power_(2) -> float_power_: .*float32
    T([1]).logit_() -> logit_: .*float32.*int64
    r(2) << 1 -> bitwise_left_shift: .*float64
    +T([True]) -> positive: .*bool
    fw.logspace(0, 1, -1) -> logspace: .*-1
""")
def test_errors(source, match):
    check_error(source, match)
