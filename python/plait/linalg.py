"""Factorizations, solvers, norms and products, for batches of real or complex matrices."""

from plait import _C, _linalg_ops
from plait._linalg_ops import *

__all__ = ["LinAlgError"]
__all__ += _linalg_ops.__all__

# The extension raises it, but messages and pickles name it by this home.
LinAlgError: type[RuntimeError] = vars(_C)["_LinAlgError"]
LinAlgError.__name__ = LinAlgError.__qualname__ = "LinAlgError"
LinAlgError.__module__ = __name__
