"""Options, edge cases and errors of statistics, norms and distances."""

from math import inf, nan

import numpy as np
import pytest

import plait
from oracle import compare, compare_error, random_array

ORDERS = [2, 1, 0, 3, 0.5, -1.5, inf, -inf]


def sample(*shape, seed=0):
    return random_array(shape, "float64", seed)


def test_nan_is_left_out():
    values = np.array([[1, nan, 3], [nan, nan, nan], [inf, 2, nan]])
    compare(lambda fw, x: (x.nansum(), x.nansum(1), x.nanmean(0, True)), values, order=1)
    compare(lambda fw, x: (x.nanmean(1), x.nanmean(dtype=fw.float32), x.aminmax(dim=0)), values)
    compare(lambda fw, x: (x[:0].nansum(0), x[:0].nanmean(), x[0].nansum(dtype=fw.int64)), values)


def test_pairs_of_statistics():
    compare(
        lambda fw, x: (fw.var_mean(x, False), fw.std_mean(x, (0, 1), unbiased=False)), sample(3, 4)
    )
    found = plait.tensor([3, 1, 2]).aminmax()
    assert (found.min.item(), found.max.item()) == (1, 3)


def test_covariance():
    counts, weights = np.array([1, 3, 0, 2, 1]), np.abs(sample(5, seed=1))

    def covariances(fw, x, f, a):
        options = [{}, {"fweights": f}, {"aweights": a}, {"fweights": f, "aweights": a}]
        return [fw.cov(y, correction=c, **o) for y in (x, x[0]) for c in (0, 1, 2) for o in options]

    compare(covariances, sample(3, 5), counts, weights, order=1)
    compare(lambda fw, x: (x.cov(), x.corrcoef(), x[0].corrcoef()), random_array((3, 6), "int32"))
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert plait.ones(2, 1).cov().isnan().all()


@pytest.mark.parametrize("p", ORDERS)
def test_vector_norms(p):
    def norms(fw, x):
        return x.norm(p), x.norm(p, (0, 2), True), fw.linalg.norm(x, p, 1), x[0, 0, 0].norm(p)

    compare(norms, sample(2, 3, 4), order=2 if p else 0)
    compare(lambda fw, x, y: fw.dist(x, y, p), sample(3, 4), sample(4, seed=1), order=1 if p else 0)


@pytest.mark.parametrize("p", [2, 1, 3, 0.5, inf])
def test_zeros_have_no_gradient(p):
    compare(lambda fw, x: x.norm(p, 1), np.array([[0, 0, 0], [0, 2, -2.0]]), order=1)


@pytest.mark.parametrize("order", ["fro", 1, -1, inf, -inf])
def test_matrix_norms(order):
    def norms(fw, x):
        matrix_norm = fw.linalg.matrix_norm
        return (
            matrix_norm(x, order),
            matrix_norm(x, order, (2, 0), True),
            fw.linalg.norm(x[0], order),
        )

    compare(norms, sample(2, 3, 4), order=1)


def test_norm_defaults_and_dtypes():
    def norms(fw, x):
        return fw.linalg.norm(x), fw.norm(x, dim=1), x.norm(None), x.float().norm(dtype=fw.float64)

    compare(norms, sample(2, 3, 4))
    compare(lambda fw, x: (x.norm(), x.norm(1, 1), x.norm(inf, 1)), np.ones((0, 3)))
    assert plait.full((4,), 300, dtype=plait.float16).norm().item() == 600


@pytest.mark.parametrize("p", [0, 0.5, 1, 2, 3, inf])
@pytest.mark.parametrize("rows", [0, 4, 30])
def test_cdist(p, rows):
    compare(
        lambda fw, a, b: fw.cdist(a, b, p), sample(2, 1, rows, 3), sample(3, 5, 3, seed=1), order=1
    )


def test_cdist_of_equal_points():
    exact = "donot_use_mm_for_euclid_dist"
    compare(lambda fw, x: fw.cdist(x, x, compute_mode=exact), sample(30, 3), order=1)
    x = plait.from_numpy(sample(30, 3)).requires_grad_()
    distances = plait.cdist(x, x)
    distances.sum().backward()
    assert distances.isfinite().all()
    assert x.grad.isfinite().all()


def test_distance_layers():
    def distances(fw, a, b):
        return (
            fw.nn.PairwiseDistance(1, 0.1, True)(a, b),
            fw.nn.CosineSimilarity(-1)(a, b),
            fw.nn.CosineSimilarity()(a, b),
            fw.cosine_similarity(a[0, 0], b[0], 0),
            fw.nn.functional.normalize(a, 1, (0, 2)),
            fw.nn.functional.normalize(a, eps=1.5),
            a.renorm(1, -1, 4),
        )

    compare(distances, sample(2, 3, 4), sample(1, 4, seed=1), order=2)
    compare(
        lambda fw, a: (fw.cosine_similarity(a, a + 1), fw.nn.functional.normalize(a)),
        np.zeros((2, 3)),
        order=1,
    )


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.ones(2).long().norm(), "int64"),
        (lambda fw: fw.ones(2).norm(dtype=fw.float16), "narrowing"),
        (lambda fw: fw.ones(0).norm(inf), "order inf"),
        (lambda fw: fw.ones(2, 2).norm(2, (0, 0)), "norm"),
        (lambda fw: fw.linalg.norm(fw.ones(2, 2, 2), 1), "one or two"),
        (lambda fw: fw.linalg.matrix_norm(fw.ones(2)), "two"),
        (lambda fw: fw.linalg.matrix_norm(fw.ones(2, 2), 3), "got 3"),
        (lambda fw: fw.linalg.matrix_norm(fw.ones(2, 2), "big"), "big"),
        (lambda fw: fw.cdist(fw.ones(2, 3), fw.ones(2, 4)), "columns"),
        (lambda fw: fw.cdist(fw.ones(2, 3), fw.ones(2, 3), -1), "non-negative"),
        (lambda fw: fw.cdist(fw.ones(2, 3), fw.ones(2, 3), 2, "fast"), "fast"),
        (lambda fw: fw.ones(2).renorm(2, 0, 1), "2 dimensions"),
        (lambda fw: fw.ones(0).aminmax(), "aminmax"),
        (lambda fw: fw.ones(2).long().nanmean(), "nanmean"),
        (lambda fw: fw.ones(2, 2, 2).cov(), "at most 2"),
        (lambda fw: fw.ones(2).cov(fweights=fw.ones(2)), "integer"),
        (lambda fw: fw.ones(2).cov(aweights=-fw.ones(2)), "non-negative"),
        (lambda fw: fw.ones(2).cov(aweights=fw.zeros(2)), "positive sum"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)
