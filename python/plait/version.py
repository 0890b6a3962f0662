"""The release, and those of the GPU toolkits that it was built with."""

from plait import _C

__all__ = ["__version__", "cuda", "hip", "xpu"]

__version__ = _C._version()
cuda: str | None = None
hip: str | None = None
xpu: str | None = None
