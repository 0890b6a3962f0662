"""What programs ask about whichever accelerator there is. This build has none."""

from typing import NoReturn

from plait import _C

__all__ = [
    "current_accelerator",
    "current_device_index",
    "device_count",
    "empty_cache",
    "is_available",
    "set_device_index",
    "synchronize",
]


def is_available() -> bool:
    """False."""
    return False


def device_count() -> int:
    """Zero."""
    return 0


def current_accelerator(check_available: bool = False) -> _C.device | None:
    """None."""
    return None


def empty_cache() -> None:
    """There is no accelerator's memory to return."""


def synchronize(device: object = None, /) -> NoReturn:
    """Raises RuntimeError."""
    raise RuntimeError("Cannot access accelerator device when none is available.")


def current_device_index() -> NoReturn:
    """Raises RuntimeError."""
    synchronize()


set_device_index = synchronize
