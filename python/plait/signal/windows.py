"""Window functions. They are symmetric, as filters need; `sym=False` suits `plait.stft`."""

from plait._windows_ops import *
from plait._windows_ops import __all__ as __all__
