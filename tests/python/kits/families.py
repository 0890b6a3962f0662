"""An instance of each distribution, with the same float64 parameters on either framework."""

import contextlib

import numpy as np
import torch

# Each is evaluated beside the framework's `distributions`, and the parameters of `instance`.
SOURCES = """
    Bernoulli(unit(3))
    Bernoulli(logits=real(2, 3))
    Beta(positive(3), positive(2, 1))
    Binomial(7, unit(3))
    Binomial(7, logits=real(3))
    Categorical(unit(3, 4))
    Categorical(logits=real(2, 3, 4))
    Cauchy(real(3), positive(2, 1))
    Chi2(positive(3))
    ContinuousBernoulli(unit(3))
    ContinuousBernoulli(logits=real(2, 3) * 3)
    Dirichlet(positive(3, 4))
    Exponential(positive(3))
    FisherSnedecor(positive(3) + 1, positive(2, 3) * 3)
    Gamma(positive(3), positive(2, 1))
    GeneralizedPareto(real(3), positive(3), real(2, 3) / 3)
    Geometric(unit(3))
    Geometric(logits=real(3))
    Gumbel(real(3), positive(2, 1))
    HalfCauchy(positive(3))
    HalfNormal(positive(3))
    Independent(Normal(real(3, 4), positive(4)), 1)
    InverseGamma(positive(2, 3), positive(3))
    Kumaraswamy(positive(3) + 0.5, positive(2, 1) + 0.5)
    LKJCholesky(4, positive(3))
    Laplace(real(3), positive(2, 1))
    LogNormal(real(3), unit(2, 1))
    LogisticNormal(real(3, 4), unit(4))
    LowRankMultivariateNormal(real(2, 3, 4), real(4, 2), positive(4))
    MixtureSameFamily(Categorical(unit(3, 4)), Normal(real(3, 4), positive(4)))
    MixtureSameFamily(Categorical(unit(4)), Independent(Laplace(real(4, 2), positive(2)), 1))
    Multinomial(6, unit(3, 5))
    Multinomial(6, logits=real(3))
    MultivariateNormal(real(2, 3, 4), covariance(3, 4))
    MultivariateNormal(real(4), precision_matrix=covariance(3, 4))
    MultivariateNormal(real(3, 4), scale_tril=real(4, 4).tril(-1) + positive(4).diag())
    NegativeBinomial(positive(3), unit(3))
    NegativeBinomial(4, logits=real(3))
    Normal(real(3), positive(2, 1))
    OneHotCategorical(unit(3, 4))
    OneHotCategoricalStraightThrough(logits=real(3, 4))
    Pareto(positive(3), positive(2, 3) * 2)
    Poisson(positive(3))
    RelaxedBernoulli(positive() + 0.5, unit(3))
    RelaxedOneHotCategorical(positive() + 0.5, logits=real(3, 4))
    StudentT(positive(2, 3), real(3), positive(3))
    TransformedDistribution(Normal(real(3), unit(3)), [TanhTransform(), AffineTransform(1.0, -2.0)])
    TransformedDistribution(Normal(real(3, 4), unit(4)), ReshapeTransform((4,), (2, 2)))
    Uniform(unit(3) / 3, unit(2, 1) / 3 + 0.5)
    Uniform(real(3) - 4, positive(3))
    Uniform(positive(3) + 2, positive(3) + 6)
    VonMises(real(3), positive(2, 1) * 2)
    Weibull(positive(3), positive(2, 1) + 0.5)
    Wishart(positive(3) + 5, covariance(3, 3))
    Wishart(6.0, precision_matrix=covariance(2))
"""
FAMILIES = [line.strip() for line in SOURCES.strip().splitlines()]


def instance(fw, source, seed=0, dtype="float64", requires_grad=True):
    """What the source gives, and the leaves that its parameters were made of."""
    rng, leaves = np.random.default_rng(seed), []

    def leaf(values):
        leaves.append(fw.tensor(values, dtype=getattr(fw, dtype), requires_grad=requires_grad))
        return leaves[-1]

    def covariance(*shape):
        root = leaf(rng.standard_normal((*shape, shape[-1] + 3)))
        return root @ root.mT

    scope = {
        "real": lambda *shape: leaf(rng.standard_normal(shape)),
        "positive": lambda *shape: leaf(rng.uniform(0.5, 3, shape)),
        "unit": lambda *shape: leaf(rng.uniform(0.1, 0.9, shape)),
        "covariance": covariance,
    }
    return eval(source, vars(fw.distributions) | scope), leaves


@contextlib.contextmanager
def pytorch_in_float64():
    """Its GeneralizedPareto works only in the default dtype."""
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)
