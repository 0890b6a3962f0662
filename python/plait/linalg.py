"""Norms and products of vectors and matrices. There are no factorizations or solvers."""

from plait import _C
from plait._C import matmul, matrix_power

__all__ = [
    "cross",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "multi_dot",
    "norm",
    "vecdot",
    "vector_norm",
]

cross = _C._linalg_cross
matrix_norm = _C._matrix_norm
multi_dot = _C._multi_dot
norm = _C._linalg_norm
vecdot = _C._vecdot
vector_norm = _C._vector_norm
