"""cuDNN, which this build lacks. The flags can be set and read, and have nothing to act on."""

from types import SimpleNamespace

__all__ = ["allow_tf32", "benchmark", "conv", "deterministic", "enabled", "is_available", "version"]

enabled = True
benchmark = False
deterministic = False
allow_tf32 = True
conv = SimpleNamespace(fp32_precision="tf32")


def is_available() -> bool:
    """False."""
    return False


def version() -> int | None:
    """None."""
    return None
