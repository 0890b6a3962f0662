"""Transforms, constraints and the registries between them, against PyTorch's."""

import gc
import math
import pickle
import weakref

import pytest
import torch

import plait
from families import instance
from oracle import assert_same, random_array
from plait import distributions as D
from plait.distributions import constraints, utils
from plait.testing import assert_close

TRANSFORMS = [
    *(f"{name}Transform()" for name in ("Abs", "Exp", "Sigmoid", "Softplus", "Tanh", "Softmax")),
    *(f"{name}Transform()" for name in ("StickBreaking", "CorrCholesky", "LowerCholesky")),
    "PositiveDefiniteTransform()",
    "AffineTransform(1.0, -2.0)",
    "AffineTransform(real(4, 1, 1, 1), real(3, 3), event_dim=2)",
    "ComposeTransform([ExpTransform(), PowerTransform(real(3))])",
    "ComposeTransform([TanhTransform(), StickBreakingTransform(), ExpTransform().inv])",
    "CumulativeDistributionTransform(Normal(real(3), positive(3)))",
    "IndependentTransform(ExpTransform(), 2)",
    "ReshapeTransform((3, 3), (9,))",
    "CatTransform([ExpTransform(), TanhTransform()], -1, [1, 2])",
    "StackTransform([ExpTransform(), TanhTransform()])",
    "identity_transform",
    *(
        f"{registry}(constraints.{constraint})"
        for registry in ("biject_to", "transform_to")
        for constraint in (
            *("real_vector", "positive", "less_than(real(3))", "interval(-1.0, positive(3))"),
            *("unit_interval", "simplex", "corr_cholesky"),
            "stack([constraints.real, constraints.nonnegative])",
            "cat([constraints.real, constraints.positive], 1, [2, 1])",
        )
    ),
]


@pytest.mark.parametrize("source", TRANSFORMS)
def test_transforms(source):
    def results(fw):
        transform = instance(fw, source)[0]
        x = fw.tensor(random_array((2, 3, 3), "float64"), requires_grad=True)
        y = transform(x)
        assert transform.forward_shape(x.shape) == y.shape and transform.inv.inv == transform
        back = transform.inv(y)
        assert transform.inverse_shape(y.shape) == back.shape
        found = [y, back, *fw.autograd.grad(y.sin().sum(), x, retain_graph=True)]
        if transform.bijective:
            jacobian = transform.log_abs_det_jacobian(back, y)
            found += [jacobian, transform.inv.log_abs_det_jacobian(y, back)]
            if jacobian.requires_grad and "Affine" not in source:
                found += fw.autograd.grad(jacobian.sum(), x)
        sets = (transform.domain, transform.codomain)
        return [*found, transform.bijective, *(each.event_dim for each in sets), sets[1].check(y)]

    assert_same(results(plait), results(torch), 1e-9)


@pytest.mark.parametrize(
    "source",
    [
        *("boolean", "one_hot", "nonnegative_integer", "positive_integer", "real", "real_vector"),
        *("positive", "nonnegative", "unit_interval", "simplex", "square", "symmetric"),
        *("lower_triangular", "lower_cholesky", "corr_cholesky"),
        *("integer_interval(1, 2)", "half_open_interval(0, 1)", "less_than(1)", "multinomial(2)"),
        "independent(positive, 2)",
        "MixtureSameFamilyConstraint(positive)",
    ],
)
def test_constraints(source):
    matrices = [
        *([[1, 0], [0, 1]], [[1, 0], [0.6, 0.8]], [[2, 1], [1, 2]], [[1, 2], [2, 1]]),
        *([[0.5, 0.5], [-1, 2]], [[math.nan, 0], [0, 1]], [[math.inf, 0], [3, 0]]),
    ]

    def results(fw):
        constraint = eval(source, vars(fw.distributions.constraints))
        values = fw.tensor(matrices)
        checks = constraint.check(values), constraint.check(values[:, :1])
        return [*checks, constraint.is_discrete, constraint.event_dim]

    assert_same(results(plait), results(torch))


def test_a_shared_scale_counts_for_each_element_of_an_event():
    stretch, x = D.AffineTransform(0, plait.tensor([2.0, 3]), event_dim=2), plait.ones(4, 2)
    assert stretch.log_abs_det_jacobian(x, stretch(x)).item() == pytest.approx(4 * math.log(6))


def test_definite_matrices():
    values = plait.tensor(
        [
            [[1.0, 0], [0, 0]],
            [[1, 2], [2, 1]],
            [[math.nan, 0], [0, 1]],
            [[2, 1], [1, 2]],
            [[2, 0], [1, 2]],
        ]
    )
    assert constraints.positive_semidefinite.check(values).tolist() == [1, 0, 0, 1, 0]
    assert constraints.positive_definite.check(values).tolist() == [0, 0, 0, 1, 0]


def test_dependent_constraints():
    assert constraints.is_dependent(D.Uniform.support) and D.Uniform.support.event_dim == 0
    assert not constraints.is_dependent(D.Uniform(0, 1).support)
    assert constraints.dependent(is_discrete=True).is_discrete
    with pytest.raises(NotImplementedError, match="not known"):
        constraints.dependent.event_dim  # noqa: B018
    with pytest.raises(NotImplementedError, match="Cannot transform"):
        D.biject_to(constraints.lower_cholesky)


def test_a_cache_inverts_what_has_saturated():
    squashed = D.TransformedDistribution(D.Normal(plait.full((9,), 20.0), 1), D.TanhTransform(1))
    action = squashed.rsample()
    assert (action == 1).all() and squashed.log_prob(action).isfinite().all()
    x, cached = plait.tensor(-2.0), D.AbsTransform().with_cache()
    assert cached.inv(cached(x)) is x


def test_equality_pickling_and_lifetimes():
    assert D.AffineTransform(plait.ones(2), 2) == D.AffineTransform(plait.ones(2), 2)
    assert (
        D.AffineTransform(1, 2) != D.AffineTransform(1, 3) and D.ExpTransform() != D.TanhTransform()
    )
    chain = D.ComposeTransform([D.ExpTransform().inv, D.PowerTransform(2)])
    assert chain.inv.inv is chain and pickle.loads(pickle.dumps(chain)) == chain
    gc.disable()
    try:
        transform = D.ExpTransform(1)
        transform.inv(plait.ones(1))
        alive = weakref.ref(transform)
        del transform
        assert alive() is None
    finally:
        gc.enable()


def test_a_custom_transform_and_registry():
    class Cube(D.Transform):
        domain = codomain = constraints.positive
        bijective, sign = True, 1

        def _call(self, x):
            return x**3

        def _inverse(self, y):
            return y ** (1 / 3)

        def log_abs_det_jacobian(self, x, y):
            return (3 * x * x).log()

    registry = D.constraint_registry.ConstraintRegistry()
    registry.register(constraints.positive)(lambda constraint: Cube())
    cubed = D.TransformedDistribution(D.LogNormal(0, 1), registry(constraints.positive))
    x = plait.tensor([0.5, 2])
    assert_close(
        [cubed.log_prob(x), cubed.cdf(x)], [D.LogNormal(0, 3).log_prob(x), D.LogNormal(0, 3).cdf(x)]
    )


@pytest.mark.parametrize("diag", [-2, -1, 0, 1, 2])
def test_triangles_as_vectors(diag):
    matrices = plait.randn(2, 4, 4).tril(diag)
    assert_close(utils.vec_to_tril_matrix(utils.tril_matrix_to_vec(matrices, diag), diag), matrices)
