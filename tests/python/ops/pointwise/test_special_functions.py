"""Special functions over their whole range, against mpmath's."""

import math

import mpmath as mp
import numpy as np
import pytest
import torch

import plait
from oracle import FLOAT_DTYPES, assert_same, to_numpy
from plait import special

POSITIVE = [1e-9, 1e-3, 0.04, 0.7, 2.2, 7.9, 12.5, 26.0, 41.0, 99.0, 600.0]
REAL = [*POSITIVE, *(-x for x in POSITIVE)]
FAR = [1e3, 1e5]

FUNCTIONS = {
    "airy_ai": (mp.airyai, [x for x in REAL if abs(x) < 100]),
    "bessel_j0": (mp.j0, [*REAL, 0]),
    "bessel_j1": (mp.j1, [*REAL, 0]),
    "bessel_y0": (lambda x: mp.bessely(0, x), POSITIVE[::2]),
    "bessel_y1": (lambda x: mp.bessely(1, x), POSITIVE[::2]),
    "spherical_bessel_j0": (mp.sinc, [*REAL, 0]),
    "i0": (lambda x: mp.besseli(0, x), [*REAL, 0]),
    "i1": (lambda x: mp.besseli(1, x), [*REAL, 0]),
    "i0e": (lambda x: mp.besseli(0, x) / mp.exp(abs(x)), REAL + FAR),
    "i1e": (lambda x: mp.besseli(1, x) / mp.exp(abs(x)), REAL + FAR),
    "modified_bessel_k0": (lambda x: mp.besselk(0, x), POSITIVE[::2]),
    "modified_bessel_k1": (lambda x: mp.besselk(1, x), POSITIVE[::2]),
    "scaled_modified_bessel_k0": (lambda x: mp.besselk(0, x) * mp.exp(x), POSITIVE[::2] + FAR),
    "scaled_modified_bessel_k1": (lambda x: mp.besselk(1, x) * mp.exp(x), POSITIVE[::2] + FAR),
    "erfcx": (lambda x: mp.erfc(x) * mp.exp(x * x), [x for x in REAL + FAR if x > -27]),
    "log_ndtr": (
        lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x)),
        [x for x in [*REAL, -1e3, -1e5] if x < 30],
    ),
}


def double(values, **options):
    return plait.tensor(values, dtype=plait.float64, **options)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_slopes(name):
    exact, points = FUNCTIONS[name]
    x = double(points, requires_grad=True)
    y = getattr(special, name)(x)
    (slopes,) = plait.autograd.grad(y.sum(), x)
    with mp.workdps(25):
        values = [float(mp.re(exact(mp.mpf(point)))) for point in points]
        expected = [float(mp.re(mp.diff(exact, mp.mpf(point)))) for point in points]
    np.testing.assert_allclose(y.detach().numpy(), values, rtol=1e-12)
    np.testing.assert_allclose(slopes.numpy(), expected, rtol=1e-7, atol=1e-30)


def test_incomplete_gamma_functions():
    shapes = [1e-3, 0.5, 3, 45, 200, 1e3]
    pairs = [(a, x) for a in shapes for x in (1e-12, 0.3, a * 0.9, a * 1.1, a + 30)]
    a, x = double(pairs).unbind(1)
    lower = [float(mp.gammainc(a, 0, x, regularized=True)) for a, x in pairs]
    upper = [float(mp.gammainc(a, x, regularized=True)) for a, x in pairs]
    np.testing.assert_allclose(plait.igamma(a, x).numpy(), lower, rtol=1e-11)
    np.testing.assert_allclose(plait.igammac(a, x).numpy(), upper, rtol=1e-11)
    for huge in (1e7, 9e9, 1e11, 1e15):
        level = plait.igamma(double(huge), double(huge + huge**0.5))
        assert level.item() == pytest.approx(0.841344746, rel=1e-7)


def test_zeta():
    pairs = [(s, q) for s in (1.001, 2, 3.5, 40) for q in (1e-3, 1, 11.5, 1e6)] + [
        (3, -7.25),
        (2, -0.5),
    ]
    with mp.workdps(300):
        expected = [float(mp.zeta(s, q)) for s, q in pairs]
    np.testing.assert_allclose(special.zeta(*double(pairs).unbind(1)).numpy(), expected, rtol=1e-13)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_the_corners_of_two_arguments(name):
    def table(fw):
        values = fw.tensor([-1.5, -1, 0, 0.5, 1, 2, 1e30], dtype=fw.float64)
        return getattr(fw.special, name)(values[:-1, None], values)

    assert_same(table(plait), table(torch))


def test_polynomials_of_high_degree_and_their_derivatives():
    x = double([-1, -0.3, 0.8, 1], requires_grad=True)
    y = special.chebyshev_polynomial_t(x, 500)
    np.testing.assert_allclose(y.detach().numpy(), np.cos(500 * np.arccos(x.tolist())), atol=1e-11)
    (slopes,) = plait.autograd.grad(y.sum(), x)
    plait.testing.assert_close(slopes, 500 * special.chebyshev_polynomial_u(x, 499))
    assert special.legendre_polynomial_p(x, 2**40).isnan().all()


def test_derivatives_that_do_not_exist_are_refused():
    s = double([2.0], requires_grad=True)
    with pytest.raises(NotImplementedError, match="only `other` has a derivative"):
        special.zeta(s, 1).backward()
    (slope,) = plait.autograd.grad(plait.igamma(s, double([1.0])), s, create_graph=True)
    with pytest.raises(NotImplementedError, match="only one derivative by their shape"):
        slope.backward()


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_neighbours_and_exponents_are_exact(dtype):
    def results(fw):
        limits = fw.finfo(getattr(fw, dtype))
        sizes = [0, limits.tiny / 4, limits.tiny, 1, 1.5, limits.max, math.inf, math.nan]
        x = fw.tensor([*sizes, *(-size for size in sizes)], dtype=fw.float64).to(getattr(fw, dtype))
        return [to_numpy(y) for y in (fw.nextafter(x[:, None], x), *fw.frexp(x))]

    for ours, theirs in zip(results(plait), results(torch), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_rounded_once(function, *arguments):
    """float32 takes quicker ways than float64, which may change no more than the last bit."""
    singles = [plait.from_numpy(x.astype(np.float32)) for x in arguments]
    exact = function(*(x.double() for x in singles)).float()
    plait.testing.assert_close(function(*singles), exact, rtol=2**-23, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize(
    "name", sorted({*FUNCTIONS, "gammaln"} - {"spherical_bessel_j0", "log_ndtr"})
)
def test_float32_keeps_its_digits(name):
    rng = np.random.default_rng(0)
    sizes = [*2 ** rng.uniform(-14, 8, 4000), *np.arange(0, 9, 0.25), 1e-40, 1e-20, 1e20, 3e38]
    sizes += [1 - 2**-24, 1 + 2**-23, 2 - 2**-23, 2.4048256, 2.4570247, math.inf, math.nan]
    assert_rounded_once(getattr(special, name), np.concatenate([sizes, np.negative(sizes)]))


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_float32_of_two_arguments_keeps_its_digits(name):
    first, second = 2 ** np.random.default_rng(0).uniform(-6, [[7], [11]], (2, 5000))
    assert_rounded_once(getattr(special, name), first + (name == "zeta"), second)
