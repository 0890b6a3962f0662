"""Signal processing, under SciPy's names."""

from plait.signal import windows as windows

__all__ = ["windows"]
