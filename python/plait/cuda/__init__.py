"""What programs ask about CUDA. This build has no such back end, and says so."""

from typing import NoReturn

from plait.cuda import amp

__all__ = [
    "amp",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "get_device_properties",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "set_device",
    "synchronize",
]


def is_available() -> bool:
    """False."""
    return False


def is_initialized() -> bool:
    """False."""
    return False


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """False."""
    return False


def device_count() -> int:
    """Zero."""
    return 0


def manual_seed(seed: int) -> None:
    """Seeds each of the CUDA devices, of which there are none."""


def empty_cache() -> None:
    """There is no CUDA memory to return."""


def memory_allocated(device: object = None) -> int:
    """Zero."""
    return 0


def synchronize(device: object = None) -> NoReturn:
    """Raises AssertionError, as a CPU build of PyTorch does."""
    raise AssertionError("plait not compiled with CUDA enabled")


def current_device() -> NoReturn:
    """Raises AssertionError, as a CPU build of PyTorch does."""
    synchronize()


manual_seed_all = manual_seed
max_memory_allocated = max_memory_reserved = memory_reserved = memory_allocated
get_device_capability = get_device_name = get_device_properties = set_device = synchronize
