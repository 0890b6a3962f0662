"""Apple's GPUs, for which plait has no back end."""

from plait.mps import is_available

__all__ = ["is_available", "is_built"]


def is_built() -> bool:
    """False."""
    return False
