"""The named tuples that ops return."""

from typing import NamedTuple

from plait._C import Tensor

__all__ = [
    "ValuesAndIndices",
    "aminmax",
    "geqrf",
    "linalg_cholesky_ex",
    "linalg_eig",
    "linalg_eigh",
    "linalg_inv_ex",
    "linalg_ldl_factor",
    "linalg_ldl_factor_ex",
    "linalg_lstsq",
    "linalg_lu",
    "linalg_lu_factor",
    "linalg_lu_factor_ex",
    "linalg_polar",
    "linalg_qr",
    "linalg_slogdet",
    "linalg_solve_ex",
    "linalg_svd",
    "lu_unpack",
    "qr",
    "slogdet",
    "svd",
    "triangular_solve",
]


class ValuesAndIndices(NamedTuple):
    """Values, and their positions along the dimension that was searched."""

    values: Tensor
    indices: Tensor


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


class linalg_cholesky_ex(NamedTuple):
    """A Cholesky factor, and where it failed."""

    L: Tensor
    info: Tensor


class linalg_solve_ex(NamedTuple):
    """A solution, and where it failed."""

    result: Tensor
    info: Tensor


class linalg_inv_ex(NamedTuple):
    """An inverse, and where it failed."""

    inverse: Tensor
    info: Tensor


class linalg_slogdet(NamedTuple):
    """A determinant's sign, and the logarithm of its magnitude."""

    sign: Tensor
    logabsdet: Tensor


class linalg_lu_factor(NamedTuple):
    """L and U in one matrix, and the exchanges of rows."""

    LU: Tensor
    pivots: Tensor


class linalg_lu_factor_ex(NamedTuple):
    """L and U in one matrix, the exchanges of rows, and the first pivot that is zero."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class linalg_lu(NamedTuple):
    """A permutation and two triangles."""

    P: Tensor
    L: Tensor
    U: Tensor


class linalg_ldl_factor(NamedTuple):
    """L and D in one matrix, and the exchanges of rows and columns."""

    LD: Tensor
    pivots: Tensor


class linalg_ldl_factor_ex(NamedTuple):
    """L and D in one matrix, the exchanges of rows and columns, and the first zero of D."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


class linalg_qr(NamedTuple):
    """Orthonormal columns and an upper triangle."""

    Q: Tensor
    R: Tensor


class geqrf(NamedTuple):
    """R with Householder's vectors beneath it, and their factors."""

    a: Tensor
    tau: Tensor


class linalg_lstsq(NamedTuple):
    """A least-squares solution. What the driver does not find is empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class linalg_eig(NamedTuple):
    """Eigenvalues, and a column of length 1 for each."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class linalg_svd(NamedTuple):
    """The factors of U diag(S) Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class linalg_polar(NamedTuple):
    """Orthonormal columns and a positive semidefinite matrix."""

    U: Tensor
    H: Tensor


class triangular_solve(NamedTuple):
    """A solution, and a copy of the triangular matrix."""

    solution: Tensor
    cloned_coefficient: Tensor


class svd(NamedTuple):
    """The factors of U diag(S) V^H."""

    U: Tensor
    S: Tensor
    V: Tensor


linalg_eigh = linalg_eig
lu_unpack = linalg_lu
qr = linalg_qr
slogdet = linalg_slogdet
