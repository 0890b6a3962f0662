"""What programs ask about Apple's GPUs. plait has no such back end."""

__all__ = ["device_count", "is_available"]


def is_available() -> bool:
    """False."""
    return False


def device_count() -> int:
    """Zero."""
    return 0
