"""Discrete Fourier transforms of any length, along one or more dimensions."""

from plait._fft_ops import *
from plait._fft_ops import __all__ as __all__
