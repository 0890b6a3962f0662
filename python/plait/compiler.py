"""What models ask about compilation. plait runs each op as it is called."""

__all__ = ["is_compiling"]


def is_compiling() -> bool:
    """False."""
    return False
