"""Probability distributions, with samples that carry gradients where that is possible."""

from plait.distributions import constraints as constraints
from plait.distributions import transforms as transforms
from plait.distributions import utils as utils
from plait.distributions.bernoulli import Bernoulli
from plait.distributions.beta import Beta
from plait.distributions.binomial import Binomial
from plait.distributions.categorical import Categorical
from plait.distributions.cauchy import Cauchy
from plait.distributions.chi2 import Chi2
from plait.distributions.constraint_registry import biject_to, transform_to
from plait.distributions.continuous_bernoulli import ContinuousBernoulli
from plait.distributions.dirichlet import Dirichlet
from plait.distributions.distribution import Distribution
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.exponential import Exponential
from plait.distributions.fishersnedecor import FisherSnedecor
from plait.distributions.gamma import Gamma
from plait.distributions.generalized_pareto import GeneralizedPareto
from plait.distributions.geometric import Geometric
from plait.distributions.gumbel import Gumbel
from plait.distributions.half_cauchy import HalfCauchy
from plait.distributions.half_normal import HalfNormal
from plait.distributions.independent import Independent
from plait.distributions.inverse_gamma import InverseGamma
from plait.distributions.kl import kl_divergence, register_kl
from plait.distributions.kumaraswamy import Kumaraswamy
from plait.distributions.laplace import Laplace
from plait.distributions.lkj_cholesky import LKJCholesky
from plait.distributions.log_normal import LogNormal
from plait.distributions.logistic_normal import LogisticNormal
from plait.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from plait.distributions.mixture_same_family import MixtureSameFamily
from plait.distributions.multinomial import Multinomial
from plait.distributions.multivariate_normal import MultivariateNormal
from plait.distributions.negative_binomial import NegativeBinomial
from plait.distributions.normal import Normal
from plait.distributions.one_hot_categorical import (
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
)
from plait.distributions.pareto import Pareto
from plait.distributions.poisson import Poisson
from plait.distributions.relaxed_bernoulli import RelaxedBernoulli
from plait.distributions.relaxed_categorical import RelaxedOneHotCategorical
from plait.distributions.studentT import StudentT
from plait.distributions.transformed_distribution import TransformedDistribution
from plait.distributions.transforms import (
    AbsTransform,
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    CumulativeDistributionTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    SoftplusTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from plait.distributions.uniform import Uniform
from plait.distributions.von_mises import VonMises
from plait.distributions.weibull import Weibull
from plait.distributions.wishart import Wishart

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "CatTransform",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "ContinuousBernoulli",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "GeneralizedPareto",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "IndependentTransform",
    "InverseGamma",
    "Kumaraswamy",
    "LKJCholesky",
    "Laplace",
    "LogNormal",
    "LogisticNormal",
    "LowRankMultivariateNormal",
    "LowerCholeskyTransform",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "VonMises",
    "Weibull",
    "Wishart",
    "biject_to",
    "identity_transform",
    "kl_divergence",
    "register_kl",
    "transform_to",
]
