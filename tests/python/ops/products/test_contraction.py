"""einsum and the other sums of products."""

import numpy as np
import pytest

import plait
from oracle import compare, compare_error, random_array


def samples(*shapes):
    return [random_array(shape, "float64", seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("", [()]),
        (",i", [(), (3,)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii->i", [(3, 3)]),
        ("iji->j", [(3, 2, 3)]),
        ("iijij->ji", [(2, 2, 3, 2, 3)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...->i", [(2, 3, 4)]),
        ("i...j", [(2, 3, 4)]),
        ("ij->...ij", [(2, 3)]),
        (" i j , j k -> k i ", [(2, 3), (3, 4)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        ("ij,jk", [(0, 3), (3, 1)]),
        ("ij,jk", [(2, 1), (0, 4)]),
        ("i,j", [(2,), (3,)]),
        ("ij,kl->ik", [(2, 3), (4, 5)]),
        ("...ij,...jk->...ik", [(5, 1, 2, 3), (4, 3, 2)]),
        ("b...d,de->b...e", [(2, 3, 4, 5), (5, 2)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("i,i,i", [(3,)] * 3),
        ("ij,kl,jk,l->i", [(2, 3), (4, 5), (3, 4), (5,)]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
    ],
)
def test_einsum(equation, shapes):
    compare(lambda fw, *xs: fw.einsum(equation, *xs), *samples(*shapes), order=2)


@pytest.mark.parametrize("seed", range(4))
def test_random_equations_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(50):
        sizes = dict(zip("abcDE", rng.integers(1, 4, 5), strict=True))
        terms = ["".join(rng.choice([*sizes], rng.integers(4))) for _ in range(rng.integers(1, 5))]
        used = rng.permutation(sorted(set("".join(terms))))
        equation = ",".join(terms) + "->" + "".join(used[: rng.integers(len(used) + 1)])
        arrays = samples(*(tuple(sizes[label] for label in term) for term in terms))
        found = plait.einsum(equation, [plait.from_numpy(array) for array in arrays])
        np.testing.assert_allclose(found, np.einsum(equation, *arrays), atol=1e-12, strict=True)


def test_einsum_with_numbers_for_labels():
    def calls(fw, a, b):
        return fw.einsum(a, [..., 30, 1], b, [1, 2]), fw.einsum(a, [0, 1, 2], b, [2, 3], [3, 0])

    compare(calls, *samples((2, 3, 4), (4, 5)))


def test_chains_never_build_their_largest_product():
    # Left to right, the first product would have more elements than a tensor can.
    n = 2**31
    column, row = plait.empty(n, 2, device="meta"), plait.empty(2, n, device="meta")
    assert plait.einsum("ij,jk,kl->il", column, row, column).shape == (n, 2)
    assert plait.linalg.multi_dot([column, row, column]).shape == (n, 2)


@pytest.mark.parametrize(
    ("call", "shapes"),
    [
        (lambda fw, a, b: fw.tensordot(a, b, ([1, 0], [0, -2])), [(3, 4, 5), (4, 3, 2)]),
        (lambda fw, a, b: fw.tensordot(a, b, [[0], [1]]), [(1, 4), (2, 3)]),
        (lambda fw, a, b: fw.tensordot(a, b, 0), [(2,), (3, 2)]),
        (lambda fw, a, b: (fw.inner(a, b), a[0, 0].inner(b)), [(2, 3), (4, 2, 3)]),
        (lambda fw, a, b: fw.linalg.vecdot(a, b, dim=0), [(2, 3), (3,)]),
        (lambda fw, a, b: (fw.cross(a, b), fw.linalg.cross(a, b)), [(3, 3), (3, 3)]),
        (lambda fw, *xs: fw.linalg.multi_dot(xs), [(2,), (2, 6), (6, 1), (1, 4), (4,)]),
        (lambda fw, a: [a.matrix_power(n) for n in (0, 1, 2, 7)], [(2, 3, 3)]),
        (lambda fw, c, a, b: fw.addmv(c, a, b, alpha=2), [(), (2, 3), (3,)]),
        (lambda fw, c, a, b: fw.addr(c, a, b, beta=0.5), [(3,), (2,), (3,)]),
        (lambda fw, c, a, b: fw.addbmm(c, a, b), [(4,), (2, 3, 5), (2, 5, 4)]),
        (lambda fw, *xs: fw.bilinear(*xs, None), [(2, 1, 3), (2, 1, 4), (5, 3, 4)]),
    ],
)
@pytest.mark.filterwarnings("ignore:Using torch.cross")
def test_products(call, shapes):
    compare(call, *samples(*shapes), order=2)


def test_a_zero_beta_ignores_nan():
    def sums(fw, c, m):
        return (
            c.addr(m[0], m[1], beta=0),
            c.addmv(m, m[0], beta=0),
            c.addbmm(m[None], m[None], beta=0),
        )

    compare(sums, np.full(2, np.nan), *samples((2, 2)))


def test_bilinear_layer():
    layer = plait.nn.Bilinear(4, 2, 30)
    assert repr(layer) == "Bilinear(in1_features=4, in2_features=2, out_features=30, bias=True)"
    assert 0.4 < layer.weight.abs().max() <= 0.5
    a, b = samples((5, 4), (5, 2))
    weight, bias = (p.detach().numpy() for p in layer.double().parameters())
    found = layer(plait.from_numpy(a), plait.from_numpy(b)).detach()
    np.testing.assert_allclose(found, np.einsum("ni,oij,nj->no", a, weight, b) + bias)


@pytest.mark.parametrize(
    ("equation", "shapes", "match"),
    [
        ("ij", [(2,)], "dimensions 'ij'"),
        ("i", [(2, 2)], "dimensions 'i'"),
        ("i,j", [(2,)], "2 operands"),
        ("i", [(2,), (2,)], "1 operands"),
        ("i1", [(2, 2)], "letters"),
        ("..i", [(2, 2)], "letters"),
        ("...i...", [(2, 2)], "at most one"),
        ("i->j", [(2,)], "'j'"),
        ("i->ii", [(2,)], "at most once"),
        ("ii", [(2, 3)], "repeated label"),
        ("i,i", [(2,), (3,)], "2 and 3"),
    ],
)
def test_bad_equations(equation, shapes, match):
    compare_error(lambda fw: fw.einsum(equation, *map(fw.ones, shapes)), match)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.einsum("i"), "operands"),
        (lambda fw: fw.einsum(fw.ones(2), [52]), "52"),
        (lambda fw: fw.tensordot(fw.ones(2), fw.ones(2), 2), "tensordot"),
        (lambda fw: fw.tensordot(fw.ones(2), fw.ones(3), 1), "2 and 3"),
        (lambda fw: fw.tensordot(fw.ones(2, 2), fw.ones(2, 2), ([0], [0, 1])), "equally many"),
        (lambda fw: fw.inner(fw.ones(1), fw.ones(3)), "inner"),
        (lambda fw: fw.linalg.cross(fw.ones(2), fw.ones(2)), "length 3"),
        (lambda fw: fw.linalg.multi_dot([fw.ones(2)]), "at least 2"),
        (lambda fw: fw.linalg.multi_dot([fw.ones(2)] * 3), "tensor 1"),
        (lambda fw: fw.ones(2, 3).matrix_power(2), "square"),
        (lambda fw: fw.ones(3).addmv(fw.ones(2, 2), fw.ones(2)), "addmv"),
        (lambda fw: fw.ones(2).addr_(fw.ones(2), fw.ones(2)), "addr"),
        (lambda fw: fw.bilinear(fw.ones(2), fw.ones(3), fw.ones(1, 2, 2), None), "bilinear"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)
