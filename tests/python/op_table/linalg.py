"""Factorizations and solvers. Where signs are free, a row compares products that cancel them."""

import numpy as np

from op_table import Dim, custom, normal, row

B, S, T, R = Dim(2, 64), Dim(3, 96), Dim(5, 128), Dim(2, 32)
DTYPES = ("float32", "float64", "complex128")


def conditioned(rng, shape):
    """Distinct singular values from 1 to 3."""
    u, s, vh = np.linalg.svd(rng.standard_normal(shape), full_matrices=False)
    return u * np.linspace(1, 3, s.shape[-1]) @ vh


def regular(*shape):
    return custom(*shape, values=conditioned)


def definite(*shape):
    def values(rng, shape):
        a = conditioned(rng, shape)
        return a @ a.mT / 3

    return custom(*shape, values=values)


def dominant(*shape):
    """Either triangle of it is well conditioned."""

    def values(rng, shape):
        return rng.uniform(-1, 1, shape) / shape[-1] + np.eye(shape[-1]) * 1.5

    return custom(*shape, values=values)


def pivots(*shape):
    def values(rng, shape):
        return rng.integers(np.arange(shape[-1]), shape[-1], shape) + 1

    return custom(*shape, values=values, dtype="int32")


def factors(*shape):
    return custom(*shape, values=lambda rng, shape: rng.uniform(0, 2 / 3, shape) / shape[-1])


def of(names, /, *args, **keywords):
    return row(names, *args, **{"dtypes": DTYPES, "tolerance": 4, **keywords})


def polar(a):
    """Like the next, it is in NumPy, since the PyTorch of a GPU's machine may lack the function."""
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u @ vh, (vh.mT.conj() * s[..., None, :]) @ vh


def square_root(a):
    values, vectors = np.linalg.eigh((a + a.mT.conj()) / 2)
    return (vectors * np.sqrt(values)[..., None, :]) @ vectors.mT.conj()


def hermitian(name, *rest, **keywords):
    """Its gradient is for symmetric changes, so the call makes every change symmetric."""
    return lambda fw, a: getattr(fw.linalg, name)((a + a.mH) / 2, *rest, **keywords)


def eigh(fw, a):
    values, vectors = fw.linalg.eigh((a + a.mH) / 2)
    return values, vectors * vectors[..., :1, :].conj()


def eig(fw, a):
    values, vectors = fw.linalg.eig(a)
    rebuilt = vectors * values.exp().unsqueeze(-2) @ fw.linalg.inv(vectors)
    return rebuilt.real, vectors.abs().sum(-1)


def svd(fw, a):
    u, s, vh = fw.linalg.svd(a, full_matrices=False)
    return u * u[..., :1, :].conj(), s, u @ vh


def older_svd(fw, a):
    u, s, v = fw.svd(a)
    return s, u @ v.mH


def ldl(fw, a, b):
    return fw.linalg.ldl_solve(*fw.linalg.ldl_factor(a), b)


def older_or(name, *rest):
    """PyTorch has dropped these older names."""
    return lambda fw, a: getattr(fw if fw.__name__ == "plait" else fw.linalg, name)(a, *rest)


ROWS = [
    of("linalg.cholesky", definite(B, S, S), call=hermitian("cholesky")),
    of("linalg.cholesky_ex", definite(T, T), call=hermitian("cholesky_ex", upper=True)),
    of("cholesky", definite(S, S), call=older_or("cholesky"), order=0),
    of("cholesky_solve", normal(B, S, R), dominant(S, S)),
    # PyTorch needs a real diagonal, which complex draws lack.
    of("cholesky_inverse", dominant(B, S, S), upper=True, dtypes=DTYPES[:2]),
    of("linalg.solve_triangular", dominant(B, S, S), normal(B, S, R), upper=False),
    of(
        "linalg.solve_triangular",
        dominant(B, 1, S, S),
        normal(2, R, S),
        upper=True,
        left=False,
        unitriangular=True,
    ),
    of("triangular_solve", normal(B, S, R), dominant(S, S), transpose=True),
    of("linalg.solve", regular(B, S, S), normal(B, S, R)),
    of("linalg.solve", regular(B, S, S), normal(B, S)),
    of("linalg.solve_ex", regular(S, S), normal(B, R, S), left=False),
    of("linalg.inv inverse", regular(B, S, S)),
    of("linalg.inv_ex", regular(S, S)),
    of(
        "linalg.tensorinv",
        regular(4, 4),
        call=lambda fw, a: fw.linalg.tensorinv(a.reshape(2, 2, 4)),
        bench=False,
    ),
    of("linalg.tensorsolve", regular(T, T), normal(T)),
    of("linalg.det det", regular(B, S, S)),
    of("linalg.slogdet slogdet", regular(B, S, S)),
    of("logdet", definite(B, S, S)),
    of("linalg.lu_factor lu", regular(B, S, S)),
    of("linalg.lu_factor_ex", regular(B, S, T)),
    of("linalg.lu", regular(B, T, S)),
    of("lu_unpack", normal(B, S, S), pivots(B, S)),
    of("linalg.lu_solve", dominant(B, S, S), pivots(B, S), normal(B, R, S), left=False),
    of("lu_solve", normal(B, S, R), dominant(S, S), pivots(S)),
    of("linalg.ldl_factor_ex", definite(B, S, S), order=0),
    of("linalg.ldl_factor linalg.ldl_solve", definite(B, S, S), normal(B, S, R), call=ldl, order=0),
    # Householder's reflections fix the signs.
    of("linalg.qr", regular(B, T, S)),
    of("linalg.qr", regular(B, S, T), "complete"),
    of("qr", regular(T, S), call=older_or("qr"), order=0),
    of("geqrf", regular(B, T, S), order=0),
    of("linalg.householder_product orgqr", normal(B, T, S), factors(B, R)),
    of("ormqr", normal(B, T, S), factors(B, S), normal(B, R, T), left=False),
    of("linalg.lstsq", regular(B, T, S), normal(B, T, R), driver="gels"),
    of("linalg.lstsq", regular(B, S, T), normal(B, S), driver="gelsd"),
    of("linalg.eigh", definite(B, S, S), call=eigh),
    of("linalg.eigvalsh", definite(B, S, S), call=hermitian("eigvalsh", "U")),
    of("linalg.eig", regular(B, S, S), call=eig),
    of("linalg.eigvals", regular(B, S, S), call=lambda fw, a: fw.linalg.eigvals(a).abs().sum(-1)),
    of("linalg.svd", regular(B, T, S), call=svd),
    of("svd", regular(B, S, T), call=older_svd),
    of("svd_lowrank", regular(B, T, S), q=2, random=True, dtypes=DTYPES[:2]),
    of("pca_lowrank", regular(T, R), random=True, dtypes=DTYPES[:2]),
    of("linalg.svdvals", regular(B, T, S)),
    of("linalg.pinv pinverse", regular(B, S, T)),
    of("linalg.matrix_rank", regular(B, T, S), atol=1.5),
    of("linalg.cond", regular(B, T, S)),
    of("linalg.cond", regular(B, S, S), "fro"),
    of("linalg.matrix_norm", regular(B, T, S), -2),
    of("nuclear_norm", regular(T, S)),
    of("linalg.matrix_power", regular(B, S, S), -2),
    of(
        "linalg.polar",
        regular(B, T, S),
        reference=polar,
        rival=lambda torch, a: torch.linalg.polar(a),
    ),
    of("linalg.matrix_exp matrix_exp", dominant(B, S, S)),
    of(
        "linalg.matrix_sqrth",
        definite(B, S, S),
        call=hermitian("matrix_sqrth"),
        reference=square_root,
        rival=hermitian("matrix_sqrth"),
    ),
    of("linalg.vander", normal(B, T), N=3),
    of("linalg.diagonal", normal(B, T, S), offset=-1),
]
