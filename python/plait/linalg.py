"""Factorizations, solvers, norms and products, for batches of real or complex matrices."""

from plait import _linalg_ops
from plait._C import _LinAlgError as LinAlgError
from plait._linalg_ops import *

__all__ = ["LinAlgError"]
__all__ += _linalg_ops.__all__

LinAlgError.__name__ = LinAlgError.__qualname__ = "LinAlgError"
LinAlgError.__module__ = __name__
