"""The derived samplers, against their distribution functions, and `plait.random`."""

import math

import numpy as np
import pytest
import torch

import plait
from oracle import compare_error
from plait import nn

COUNT = 100_000
# The Kolmogorov-Smirnov distance that right samples exceed once in a million seeds.
DISTANCE = 2.7 / math.sqrt(COUNT)


@pytest.fixture(autouse=True)
def seed():
    plait.manual_seed(0)


def assert_follows(samples, cdf):
    values, counts = np.unique(samples.double().numpy(), return_counts=True)
    assert np.abs(np.cumsum(counts) / counts.sum() - cdf(values)).max() < DISTANCE


@pytest.mark.parametrize(
    ("name", "arguments", "cdf"),
    [
        ("exponential_", (2.5,), lambda x: 1 - np.exp(-2.5 * x)),
        ("geometric_", (0.2,), lambda x: 1 - 0.8**x),
        ("cauchy_", (1, 3), lambda x: 0.5 + np.arctan((x - 1) / 3) / np.pi),
        (
            "log_normal_",
            (1, 0.5),
            lambda x: torch.special.ndtr(torch.tensor(2 * np.log(x) - 2)).numpy(),
        ),
    ],
)
def test_distribution(name, arguments, cdf):
    assert_follows(getattr(plait.empty(COUNT), name)(*arguments), cdf)


@pytest.mark.parametrize("rate", [0, 0.3, 9.9, 10, 47.5, 1e6])
def test_poisson(rate):
    def cdf(x):
        return torch.special.gammaincc(torch.tensor(x + 1), torch.tensor(float(rate))).numpy()

    assert_follows(plait.poisson(plait.full((COUNT,), float(rate))), cdf)


def test_multinomial_follows_the_weights():
    weights = plait.tensor([0.0, 1, 0, 5, 2, 0])
    rows = weights.expand(COUNT, 6)
    for samples in (
        weights.multinomial(COUNT, True),
        rows.multinomial(1),
        rows.multinomial(2)[:, 0],
    ):
        assert samples.unique().tolist() == [1, 3, 4]
        assert_follows(samples, lambda x: np.array([1, 6, 8]) / 8)


def test_multinomial_without_replacement():
    draws = plait.tensor([1.0, 0, 3, 4]).expand(COUNT, 4).multinomial(4)
    assert (draws.sort().values == plait.arange(4)).all()
    assert (draws[:, 3] == 1).all()
    after_the_heaviest = draws[draws[:, 0] == 3, 1]
    assert abs((after_the_heaviest == 2).float().mean().item() - 0.75) < 0.01


@pytest.mark.parametrize("weight", [1e308, 5e-324])
def test_multinomial_takes_weights_of_any_scale(weight):
    draws = plait.tensor([weight, 0, weight], dtype=plait.float64).multinomial(100, True)
    assert draws.unique().tolist() == [0, 2]


def test_a_generator_decides_the_samples_whatever_the_threads():
    def draw():
        generator = plait.Generator().manual_seed(3)
        rates = plait.empty(50_000).exponential_(0.1, generator=generator)
        counts = plait.poisson(rates, generator=generator)
        return counts.multinomial(9, generator=generator).tolist(), counts.tolist()

    before = plait.get_num_threads()
    try:
        plait.set_num_threads(1)
        alone = draw()
        plait.set_num_threads(3)
        assert draw() == alone
    finally:
        plait.set_num_threads(before)


@pytest.mark.parametrize(
    ("match", "call"),
    [
        ("finite weights", lambda fw: fw.tensor([1.0, -1]).multinomial(1)),
        ("finite weights", lambda fw: fw.tensor([1.0, math.nan]).multinomial(1)),
        ("finite weights", lambda fw: fw.tensor([1.0, math.inf]).multinomial(1)),
        ("positive weight", lambda fw: fw.tensor([[1.0], [0]]).multinomial(1)),
        ("without replacement", lambda fw: fw.ones(2).multinomial(3)),
        ("at least one sample", lambda fw: fw.ones(2).multinomial(0)),
        ("vector or a matrix", lambda fw: fw.ones(2, 2, 2).multinomial(1)),
        ("finite rates", lambda fw: fw.poisson(fw.tensor([-1.0]))),
        ("finite rates", lambda fw: fw.poisson(fw.tensor([math.nan]))),
        ("positive rate", lambda fw: fw.ones(2).exponential_(0)),
        ("between 0 and 1", lambda fw: fw.ones(2).geometric_(0)),
        ("positive sigma", lambda fw: fw.ones(2).cauchy_(0, 0)),
        ("positive std", lambda fw: fw.ones(2).log_normal_(0, 0)),
    ],
)
def test_errors(match, call):
    compare_error(call, match)


@pytest.mark.parametrize("name", ["AlphaDropout", "FeatureAlphaDropout"])
def test_alpha_dropout(name):
    layer = getattr(nn, name)(0.3)
    ours = layer(plait.ones(100, 100, 2))
    theirs = getattr(torch.nn, name)(0.3)(torch.ones(100, 100, 2))
    np.testing.assert_allclose(ours.unique().numpy(), theirs.unique().numpy(), rtol=1e-6)
    assert abs((ours < 0).float().mean().item() - 0.3) < 0.02
    assert plait.equal(ours[..., 0], ours[..., 1]) == (name == "FeatureAlphaDropout")
    assert layer.eval()(ours) is ours


@pytest.mark.parametrize("enabled", [True, False])
def test_fork_rng(enabled):
    with plait.random.fork_rng(devices=[], enabled=enabled):
        inside = plait.rand(4)
    assert plait.equal(plait.rand(4), inside) == enabled


def test_fork_rng_restores_the_seed_after_an_error():
    with pytest.raises(KeyError), plait.random.fork_rng():
        plait.random.manual_seed(5)
        raise KeyError
    assert plait.random.initial_seed() == 0
