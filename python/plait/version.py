"""The release, and the version of CUDA that this machine's driver has."""

from plait import _C

__all__ = ["__version__", "cuda", "hip", "xpu"]

__version__ = _C._version()
_driver = _C._library_version(_C.device("cuda"), "cuda")
cuda = f"{_driver // 1000}.{_driver % 1000 // 10}" if _driver else None
hip: str | None = None
xpu: str | None = None
