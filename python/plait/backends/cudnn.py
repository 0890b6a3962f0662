"""The flags of convolutions on CUDA. `benchmark` is a hint, and results are deterministic."""

import sys
import types

from plait import _C
from plait.backends._flags import precision, setting

__all__ = ["allow_tf32", "benchmark", "conv", "deterministic", "enabled", "is_available", "version"]


class _Convolutions:
    fp32_precision: str = precision("tf32_convolutions", "ieee")


class _Module(types.ModuleType):
    enabled = setting("library_convolutions")
    allow_tf32 = setting("tf32_convolutions")


enabled: bool
allow_tf32: bool
benchmark = False
deterministic = False
conv = _Convolutions()
sys.modules[__name__].__class__ = _Module


def is_available() -> bool:
    """Whether there is a GPU, and cuDNN is installed."""
    return version() is not None


def version() -> int | None:
    """Such as 91300."""
    return _C._library_version(_C.device("cuda"), "cudnn") or None
