"""Seeded tests of each sampler against its exact law, and of the gradients of samples."""

import math

import mpmath
import numpy as np
import pytest
import torch

import plait
from families import FAMILIES, instance, pytorch_in_float64
from plait import distributions as D
from plait.testing import assert_close

COUNT = 20_000


@pytest.fixture(autouse=True)
def seeded():
    plait.manual_seed(0)


def build(fw, source):
    scope = {"t": lambda x: fw.tensor(x, dtype=fw.float64)}
    return eval(source, vars(fw.distributions) | scope)


def assert_uniform(levels):
    """Kolmogorov and Smirnov's test, which a true sampler fails once in 10,000 times."""
    levels = np.sort(np.asarray(levels).ravel())
    middles = (np.arange(levels.size) + 0.5) / levels.size
    assert np.abs(levels - middles).max() * math.sqrt(levels.size) < 2.23


def assert_counts(counts, masses):
    """Pearson's test at the same level. Rare outcomes are pooled."""
    expected = masses * counts.sum()
    rare = expected < 10
    assert counts[rare].sum() <= (counts.sum() - expected[~rare].sum()) * 2 + 15
    statistic = ((counts - expected)[~rare] ** 2 / expected[~rare]).sum()
    assert mpmath.gammainc((~rare).sum().item() / 2, statistic / 2, regularized=True) > 1e-4


def exact_levels(theirs, samples):
    """PyTorch's cdf, or else the integral of its density from the least sample on."""
    x = torch.from_numpy(samples.numpy()).sort().values
    try:
        return theirs.cdf(x)
    except NotImplementedError:
        nodes, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(4))
        half = x.diff()[:, None] / 2
        areas = (theirs.log_prob(x[:-1, None] + half * (nodes + 1)).exp() * weights * half).sum(1)
        return areas.cumsum(0)


@pytest.mark.parametrize(
    "source",
    [
        *(f"Gamma(t({shape}), 2)" for shape in (0.05, 0.7, 1, 2.5, 300, 1e9)),
        *(f"Beta(t({a}), {b})" for a, b in ((0.5, 0.8), (2, 5), (400, 0.9))),
        *(f"VonMises(t(2), {k})" for k in (1e-9, 0.5, 4, 1e3)),
        *(f"StudentT(t({df}), 1, 2)" for df in (3, 30)),
        *(f"GeneralizedPareto(t(1), 2, {k})" for k in (-0.5, 0, 0.4)),
        *(f"ContinuousBernoulli(t({p}))" for p in (0.01, 0.5, 0.8)),
        *(f"{name}(t(1), 2)" for name in ("Normal", "Cauchy", "Laplace", "Gumbel", "LogNormal")),
        *(f"{name}(t(1.5), 3)" for name in ("Uniform", "Pareto", "Weibull", "Kumaraswamy")),
        *(f"{name}(t(3))" for name in ("Exponential", "Chi2", "HalfNormal", "HalfCauchy")),
        "InverseGamma(t(3), 2)",
        "FisherSnedecor(t(4), 9)",
        "RelaxedBernoulli(t(1.5), t(0.3))",
        "MixtureSameFamily(Categorical(t([1, 3])), Normal(t([-2, 1]), t([0.5, 1])))",
    ],
)
@pytorch_in_float64()
def test_continuous_laws(source):
    assert_uniform(exact_levels(build(torch, source), build(plait, source).sample((COUNT,))))


@pytest.mark.parametrize(
    "source",
    [
        *(f"Binomial({n}, t({p}))" for n, p in ((5, 0.3), (40, 0.9), (21, 0.5), (900, 0.7))),
        *(f"Binomial({n}, t({p}))" for n, p in ((10**9, 3e-9), (10**9, 2e-7))),
        *(f"Poisson(t({rate}))" for rate in (0.5, 40)),
        *(f"NegativeBinomial({n}, t({p}))" for n, p in ((0.5, 0.8), (12, 0.4))),
        *("Geometric(t(0.1))", "Geometric(logits=t(1))", "Bernoulli(t(0.3))"),
        "Categorical(t([1, 0, 5, 2]))",
    ],
)
def test_discrete_laws(source):
    counts = np.bincount(build(plait, source).sample((5 * COUNT,)).long().numpy())
    masses = build(torch, source).log_prob(torch.arange(counts.size).double()).exp()
    assert_counts(counts, masses.numpy())


@pytest.mark.parametrize(
    "source", ["Multinomial(4, t([1, 2, 0, 3, 1]))", "OneHotCategorical(t([1, 2, 3]))"]
)
def test_laws_of_count_vectors(source):
    events, counts = np.unique(build(plait, source).sample((COUNT,)).numpy(), False, False, True, 0)
    masses = build(torch, source).log_prob(torch.from_numpy(events)).exp().numpy()
    assert masses.sum() > 0.999
    assert_counts(counts, masses)


ARRAYS = ("Multivariate", "Wishart", "Dirichlet", "Logistic", "RelaxedOne", "Independent")


@pytest.mark.parametrize("source", [s for s in FAMILIES if any(name in s for name in ARRAYS)])
def test_laws_of_arrays(source):
    """By two-sample tests against PyTorch's, of a projection and of the density."""
    torch.manual_seed(0)
    count, theirs = 2000, instance(torch, source)[0]
    ours = torch.from_numpy(instance(plait, source)[0].sample((count,)).numpy())
    direction = torch.randn(ours.shape[1:], dtype=ours.dtype)
    other = theirs.sample((count,))
    for statistic in (lambda x: x * direction, theirs.log_prob):
        a, b = (
            statistic(x).detach().reshape(count, -1).sum(1).sort().values for x in (ours, other)
        )
        gap = (torch.searchsorted(b, a) - torch.arange(count)).abs().max() / count
        assert gap * math.sqrt(count / 2) < 2.23


def test_correlations_have_their_beta_marginal():
    factor = D.LKJCholesky(5, plait.tensor(2.0).double()).sample((COUNT,))
    correlations = factor @ factor.mT
    for row, column in ((1, 0), (4, 3), (4, 0)):
        shares = (correlations[:, row, column] + 1) / 2
        assert_uniform(exact_levels(build(torch, "Beta(t(3.5), 3.5)"), shares))


def test_a_tiny_dirichlet_concentration_picks_corners_by_weight():
    shares = D.Dirichlet(plait.tensor([1e-4, 3e-4])).sample((COUNT,))
    assert (
        (shares > 0).all() and (shares < 1).all() and (shares.amax(1) > 0.99).float().mean() > 0.99
    )
    assert_counts(np.bincount(shares.argmax(1).numpy()), np.array([0.25, 0.75]))


def test_a_huge_binomial_count_is_normal():
    n, p = 1e15, 0.3
    counts = plait.binomial(
        plait.full((COUNT,), n, dtype=plait.float64), plait.tensor(p, dtype=plait.float64)
    )
    assert_uniform(plait.special.ndtr((counts - n * p) / math.sqrt(n * p * (1 - p))))


@pytest.mark.parametrize("shape", [0.02, 0.5, 1, 3, 40, 900, 2e4])
def test_a_gamma_sample_moves_with_its_quantile(shape):
    a = plait.full((6,), shape, dtype=plait.float64, requires_grad=True)
    samples = plait._standard_gamma(a)
    (slopes,) = plait.autograd.grad(samples.sum(), a)
    with mpmath.workdps(40):
        for x, slope in zip(samples.tolist(), slopes.tolist(), strict=True):
            rise = mpmath.diff(lambda s, x=x: mpmath.gammainc(s, x, regularized=True), shape)
            density = mpmath.exp(
                (shape - mpmath.mpf(1)) * mpmath.log(x) - x - mpmath.loggamma(shape)
            )
            assert slope == pytest.approx(float(rise / density), rel=1e-6 if shape > 1e4 else 1e-11)
    plait.manual_seed(0)
    tangent = plait.func.jvp(plait._standard_gamma, (a.detach(),), (plait.ones_like(a),))[1]
    assert_close(tangent, slopes)


@pytest.mark.parametrize(
    "source",
    [
        *(
            "Gamma(positive(), positive())",
            "Beta(unit(), positive())",
            "Dirichlet(positive(3) / 2)",
        ),
        *("StudentT(positive() + 8, real(), unit())", "Wishart(positive() + 4, covariance(2))"),
        *("Weibull(positive(), positive() + 1)", "ContinuousBernoulli(unit())"),
    ],
)
def test_gradients_of_samples_are_unbiased(source):
    def gradient(second_moment):
        family, leaves = instance(plait, source)
        moments = second_moment(family).flatten()
        return plait.cat([g.flatten() for g in plait.autograd.grad(moments[0], leaves)])

    exact = gradient(lambda d: d.variance + d.mean.square())
    estimates = plait.stack(
        [gradient(lambda d: d.rsample((2000,)).square().mean(0)) for _ in range(16)]
    )
    assert ((estimates.mean(0) - exact).abs() <= 5 * estimates.std(0) / 4 + 1e-12).all()


def test_samples_depend_on_neither_threads_nor_compiling():
    def draw(x):
        return plait._standard_gamma(x), plait.binomial((x * 30).round(), x / 4)

    x, threads, results = plait.rand(5000) * 3, plait.get_num_threads(), []
    try:
        for count, form in ((1, draw), (2, draw), (2, plait.compile(draw))):
            plait.set_num_threads(count)
            plait.manual_seed(1)
            results.append([*form(x), *form(x)])
    finally:
        plait.set_num_threads(threads)
    assert_close(results[1:], results[:1] * 2, rtol=0, atol=0)
    assert not results[0][0].equal(results[0][2])


def test_vmap_draws_the_same_or_different_numbers():
    shapes = plait.full((2, 50), 2.0)
    for randomness in ("same", "different"):
        a, b = plait.vmap(lambda x: D.Gamma(x, 1).rsample(), randomness=randomness)(shapes)
        assert a.equal(b) == (randomness == "same")


def test_parameters_outside_their_domains():
    odd = plait.tensor([math.nan, -1, 0, math.inf])
    tiny = plait.finfo(plait.float32).tiny
    expected = plait.tensor([math.nan, math.nan, tiny, math.inf])
    assert_close(plait._standard_gamma(odd), expected, rtol=0, atol=0, equal_nan=True)
    assert plait._C._standard_von_mises(odd).isnan().tolist() == [True, True, False, False]
    with pytest.raises(RuntimeError, match="probabilities from 0 to 1, but got 2"):
        plait.binomial(plait.ones(1), plait.tensor([2.0]))
    assert plait.binomial(plait.tensor([0.0, 9, 9]), plait.tensor([0.5, 0, 1])).tolist() == [
        0,
        0,
        9,
    ]
