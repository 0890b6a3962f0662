"""What models ask about TorchScript. plait neither scripts nor traces."""

from typing import Final

__all__ = ["Final", "is_scripting", "is_tracing"]


def is_scripting() -> bool:
    """False."""
    return False


def is_tracing() -> bool:
    """False."""
    return False
