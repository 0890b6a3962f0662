"""oneDNN, under its former name. The flags are speed hints, without effect."""

__all__ = ["deterministic", "enabled", "is_available"]

enabled = True
deterministic = False


def is_available() -> bool:
    """True."""
    return True
