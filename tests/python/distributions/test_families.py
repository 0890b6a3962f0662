"""Every distribution's formulas and their gradients, against PyTorch's."""

import copy
import functools
import importlib
import itertools
import math
import pickle
import pkgutil

import numpy as np
import pytest
import torch

import plait
from families import FAMILIES, instance, pytorch_in_float64
from oracle import assert_same
from plait import distributions as D
from plait.testing import assert_close
from snippets import run_script

each_family = pytest.mark.parametrize("source", FAMILIES)


def with_gradients(fw, result, leaves):
    """The result, and the gradients of a weighted sum of it if it is finite."""
    if not (result.is_floating_point() and result.isfinite().all()):
        return [result]
    if not result.requires_grad:
        return [result, *map(fw.zeros_like, leaves)]
    weights = fw.arange(1, result.numel() + 1, dtype=result.dtype).view(result.shape).cos()
    grads = fw.autograd.grad(result, leaves, weights, allow_unused=True)
    return [result, *(x * 0 if g is None else g for x, g in zip(leaves, grads, strict=True))]


def answer(fw, source, question, gradients=True):
    family, leaves = instance(fw, source)
    result = question(fw, family)
    return with_gradients(fw, result, leaves) if gradients else [result]


@each_family
@pytorch_in_float64()
def test_formulas_and_gradients(source):
    torch.manual_seed(0)
    theirs, ours = instance(torch, source)[0], instance(plait, source)[0]
    sample = theirs.sample((5,)).numpy()
    levels = np.random.default_rng(0).uniform(0.01, 0.99, sample.shape)
    for name in ("batch_shape", "event_shape", "has_rsample", "has_enumerate_support"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert type(ours.support).__name__ == type(theirs.support).__name__
    assert ours.arg_constraints.keys() == theirs.arg_constraints.keys()

    questions = {
        "log_prob": lambda fw, d: d.log_prob(fw.tensor(sample)),
        "cdf": lambda fw, d: d.cdf(fw.tensor(sample)),
        "icdf": lambda fw, d: d.icdf(fw.tensor(levels)),
        "entropy": lambda fw, d: d.entropy(),
        "support": lambda fw, d: d.enumerate_support(),
        "narrow support": lambda fw, d: d.enumerate_support(False),
    }
    for name in ("mean", "mode", "variance", "stddev", *theirs.arg_constraints):
        questions[name] = lambda fw, d, name=name: getattr(d, name)
    if source.startswith("Kumaraswamy"):
        del questions["mode"]  # PyTorch's is NaN; see the next test
    # PyTorch's Bessel functions here have seven digits.
    tolerance = 1e-6 if source.startswith("VonMises") else 1e-9
    for name, question in questions.items():
        try:
            (expected,) = answer(torch, source, question, gradients=False)
        except NotImplementedError:
            continue
        actual = answer(plait, source, question)
        try:
            expected = answer(torch, source, question)
        except NotImplementedError:
            actual, expected = actual[:1], [expected]
        print(name)
        assert_same(actual, expected, tolerance)


def test_kumaraswamys_density_is_flat_at_its_mode():
    family = instance(plait, "Kumaraswamy(positive(9) + 1, positive(9) + 1)")[0]
    slopes = plait.func.grad(lambda x: family.log_prob(x).sum())(family.mode.detach())
    assert slopes.abs().max() < 1e-12


@each_family
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_samples_expansions_and_copies(source, dtype):
    plait.manual_seed(0)
    family, leaves = instance(plait, source, dtype=dtype)
    expected = instance(torch, source, dtype=dtype)[0].sample((2, 1))
    sample = family.sample((2, 1))
    assert sample.shape == tuple(expected.shape) and not sample.requires_grad
    assert str(sample.dtype)[6:] == str(expected.dtype)[6:]
    assert family.support.check(sample).all() and family.sample((0,)).numel() == 0
    if family.has_rsample:
        grads = plait.autograd.grad(family.rsample((3,)).square().sum(), leaves)
        assert all(grad.isfinite().all() for grad in grads)

    wide = family.expand((4, *family.batch_shape))
    assert type(wide) is type(family) and wide.batch_shape == (4, *family.batch_shape)
    assert wide.sample((2,)).shape == (2, 4, *sample.shape[2:])
    densities = family.log_prob(sample)
    assert_close(wide.log_prob(sample), densities.expand(2, 4, *family.batch_shape))
    assert repr(wide).startswith(type(family).__name__)
    constant = instance(plait, source, dtype=dtype, requires_grad=False)[0]
    for twin in (copy.deepcopy(constant), pickle.loads(pickle.dumps(constant))):
        assert_close(twin.log_prob(sample), densities)


def test_kl_divergence_of_every_pair():
    def divergence(fw, sources):
        (p, own), (q, other) = (instance(fw, source, seed) for seed, source in enumerate(sources))
        if fw is torch:
            # Some of its formulas do not broadcast.
            shape = torch.broadcast_shapes(p.batch_shape, q.batch_shape)
            p, q = p.expand(shape), q.expand(shape)
        return with_gradients(fw, fw.distributions.kl_divergence(p, q), own + other)

    events = {source: instance(plait, source)[0].event_shape for source in FAMILIES}
    compared = set()
    for pair in itertools.product(FAMILIES, repeat=2):
        # PyTorch's is wrong for Wishart; see the next test.
        if events[pair[0]] != events[pair[1]] or pair[0].startswith("Wishart"):
            continue
        try:
            theirs = divergence(torch, pair)
        except NotImplementedError:
            continue
        print(pair)
        # It gives NaN for some that are infinite.
        theirs[0] = theirs[0].nan_to_num(math.inf, math.inf)
        assert_same(divergence(plait, pair), theirs, 1e-8)
        compared.add(tuple(source.partition("(")[0] for source in pair))
    assert len(compared) > 90


def test_kl_divergence_of_wisharts_is_the_mean_over_samples():
    torch.manual_seed(0)
    source, count = "Wishart(positive(3) + 5, covariance(3, 3))", 4000
    p, q = (instance(torch, source, seed, requires_grad=False)[0] for seed in (0, 1))
    samples = p.sample((count,))
    ratios = p.log_prob(samples) - q.log_prob(samples)
    ours = D.kl_divergence(*(instance(plait, source, seed)[0] for seed in (0, 1)))
    gaps = (ratios.mean(0) - torch.tensor(ours.tolist())).abs()
    assert (gaps < 4 * ratios.std(0) / math.sqrt(count)).all()


def test_kl_divergence_with_impossible_outcomes():
    def divergences(fw):
        d, t = fw.distributions, fw.tensor
        pairs = [
            (d.Bernoulli(t([0, 1, 0.5, 0, 1])), d.Bernoulli(t([0, 1, 0, 0.5, 0]))),
            (d.Categorical(t([[0, 1.0], [1, 1]])), d.Categorical(t([[1.0, 1], [0, 1]]))),
            (d.Binomial(t([3.0, 5]), 0.5), d.Binomial(3, 0.25)),
        ]
        return [d.kl_divergence(p, q) for p, q in pairs]

    assert_same(divergences(plait), divergences(torch))


def test_masked_logits_keep_finite_gradients():
    scores = plait.randn(3, 4, requires_grad=True)
    masked = scores.masked_fill(plait.arange(4) == 1, -math.inf)
    policy = D.Categorical(logits=masked)
    action = policy.sample((100,))
    loss = policy.log_prob(action).sum() + policy.entropy().sum()
    (loss + D.kl_divergence(policy, D.Categorical(logits=masked * 2)).sum()).backward()
    assert (action != 1).all() and scores.grad.isfinite().all()


@pytest.mark.parametrize(
    "source",
    [
        "Gamma(t([1.0, 2, 0.5]), 2.0).log_prob(t(0.0))",
        "Beta(t([1.0, 2]), 1.0).log_prob(t([[0.0], [1]]))",
        "Poisson(t(0.0)).log_prob(t([0.0, 1]))",
        "Geometric(t(1.0)).log_prob(t([0.0, 1]))",
        "Binomial(3, t([0.0, 1])).log_prob(t([0.0, 3]))",
        "NegativeBinomial(0, 0.5).log_prob(t(0.0))",
        "Multinomial(2, logits=t([0, -math.inf])).log_prob(t([2.0, 0]))",
        "Uniform(0, 1, validate_args=False).log_prob(t([-1.0, 0, 1]))",
        "GeneralizedPareto(0, 1, t([0, -0.5])).log_prob(t([[0.0], [1.5]]))",
        "ContinuousBernoulli(t([0.5, 0.5005])).mean",
        "ContinuousBernoulli(t([0.5, 0.9])).cdf(t([[0.0], [0.3], [1]]))",
        "Dirichlet(t([[0.5, 0.7], [1, 3], [0.5, 2]])).mode",
        "Normal(0, 1).log_prob(t([1, 2]))",
    ],
)
def test_edges_of_domains(source):
    ours, theirs = (
        eval(source, vars(fw.distributions) | {"t": fw.tensor, "math": math})
        for fw in (plait, torch)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    ("source", "match"),
    [
        ("Normal(0, -1)", r"parameter scale of distribution Normal .*GreaterThan.*\n.*-1"),
        ("Normal(math.nan, 1)", "parameter loc"),
        ("Normal('a', 1)", "tensors and numbers"),
        ("Bernoulli()", "either `probs` or `logits`"),
        ("Bernoulli(0.5).log_prob(t(0.5))", "within the support Boolean"),
        ("Geometric(0.0)", "parameter probs"),
        ("Categorical(t([-1.0, 3]))", "Simplex"),
        ("Categorical(t([1.0, 3])).log_prob(t(2))", "IntegerInterval"),
        ("Normal(t([0.0, 1]), 1).log_prob(t([1.0, 2, 3]))", "broadcasts with"),
        ("Normal(0, 1).log_prob(1.0)", "to be a Tensor"),
        ("Dirichlet(t([1.0, 1])).log_prob(t([1.0]))", "event shape"),
        ("Uniform(1, 0)", "LessThan"),
        ("LogNormal(0, 0)", "distribution LogNormal"),
        ("MultivariateNormal(t([0.0, 0]), t([[1.0, 2], [2, 1]]))", "PositiveDefinite"),
        ("MultivariateNormal(t([0.0, 0]))", "exactly one of"),
        ("Wishart(t(0.5), t([[1.0, 0], [0, 1]]))", "parameter df"),
        ("Independent(Normal(0, 1), 1)", "from 0 to 0"),
    ],
)
def test_bad_arguments_are_value_errors(source, match):
    for fw, pattern in ((torch, None), (plait, match)):
        with pytest.raises(ValueError, match=pattern):
            eval(source, vars(fw.distributions) | {"t": fw.tensor, "math": math})


def test_validation_can_be_turned_off():
    assert D.Normal(0, -1, validate_args=False).expand((2,)).scale.tolist() == [-1, -1]
    D.Distribution.set_default_validate_args(False)
    try:
        assert D.Exponential(1).log_prob(plait.tensor(-1.0)) == 1
    finally:
        D.Distribution.set_default_validate_args(True)


def test_validation_is_part_of_vmap_and_graphs():
    def density(scale):
        return D.Normal(0, scale).log_prob(plait.ones(()))

    scales = plait.tensor([1.0, 2.0])
    for form in (
        plait.vmap(density),
        plait.compile(density, fullgraph=True),
        plait.trace(density, scales),
    ):
        assert_close(form(scales), density(scales))
        with pytest.raises(ValueError, match="parameter scale"):
            form(-scales).sync()
    assert density(scales.to("meta")).is_meta


def test_a_lazy_parameter_keeps_its_gradient_after_sampling():
    logits = plait.zeros(3, requires_grad=True)
    coin = D.Bernoulli(logits=logits)
    coin.sample()
    assert coin.mean.requires_grad


def test_subclasses():
    class Greedy(D.Categorical):
        def choose(self):
            return self.mode

    class Unit(D.Normal):
        def __init__(self, loc):
            super().__init__(loc, 1)

    class Expandable(Unit):
        def expand(self, batch_shape, _instance=None):
            return super().expand(batch_shape, self._get_checked_instance(Unit, _instance))

    assert Greedy(plait.tensor([1.0, 3])).expand((2,)).choose().tolist() == [1, 1]
    assert Expandable(0).expand((2,)).scale.tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="expand of its own"):
        Unit(0).expand((2,))
    assert D.kl_divergence(Unit(0), Unit(2)) == 2
    D.register_kl(Unit, D.Normal)(lambda p, q: plait.tensor(7.0))
    assert D.kl_divergence(Unit(0), Unit(2)) == 7
    D.register_kl(D.Normal, Unit)(lambda p, q: plait.tensor(8.0))
    with pytest.warns(RuntimeWarning, match="Ambiguous"):
        assert D.kl_divergence(Unit(0), Unit(2)) == 7
    with pytest.raises(NotImplementedError, match="Cauchy and q type Normal"):
        D.kl_divergence(D.Cauchy(0, 1), D.Normal(0, 1))
    with pytest.warns(UserWarning, match="does not define `arg_constraints`"):
        D.Distribution()


@pytest.mark.parametrize(
    "source", ["Normal(real(3), positive(3))", "Gamma(positive(3), positive(3))"]
)
def test_an_exponential_family_gets_its_entropy_from_its_normalizer(source):
    general = answer(plait, source, lambda fw, d: D.ExponentialFamily.entropy(d))
    assert_close(general, answer(plait, source, lambda fw, d: d.entropy()))


def test_modules_and_names_are_pytorchs():
    for name in ["", *(f".{m.name}" for m in pkgutil.iter_modules(torch.distributions.__path__))]:
        ours, theirs = (
            importlib.import_module(f"{fw}.distributions{name}") for fw in ("plait", "torch")
        )
        assert sorted(ours.__all__) == sorted(theirs.__all__)
        assert all(map(functools.partial(hasattr, ours), ours.__all__))


def test_it_is_loaded_on_first_use():
    script = """
        import sys, plait
        print("plait.distributions" in sys.modules, plait.distributions.Normal.__name__)
    """
    assert run_script(script).split() == ["False", "Normal"]


@pytest.mark.parametrize(
    "source",
    [
        "D.Bernoulli(logits=h).log_prob(fw.tensor([0.0, 1.0]))",
        "D.Binomial(601, logits=h).log_prob(fw.tensor(301.0))",
        "D.NegativeBinomial(301, logits=h).log_prob(fw.tensor(303.0))",
        "D.Multinomial(601, logits=h).log_prob(fw.tensor([301.0, 300.0]))",
    ],
)
def test_half_precision_logits_do_not_round_values_or_counts(source):
    logits = [0.25, -0.125]
    ours = eval(source, {"D": D, "fw": plait, "h": plait.tensor(logits).bfloat16()})
    theirs = eval(source, {"D": torch.distributions, "fw": torch, "h": torch.tensor(logits)})
    assert ours.dtype == plait.float32
    # Factorials near exp(3000) cancel, which leaves float32 three decimals.
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=2e-3)


@pytest.mark.parametrize("family", [D.Categorical, D.Bernoulli, D.Multinomial])
def test_complex_logits_are_refused(family):
    with pytest.raises(TypeError, match=f"{family.__name__}: expected a real parameter"):
        family(logits=plait.tensor([1j, 5]))
