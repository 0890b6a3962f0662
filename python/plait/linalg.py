"""Norms and products of vectors and matrices. There are no factorizations or solvers."""

from plait._linalg_ops import *
from plait._linalg_ops import __all__ as __all__
