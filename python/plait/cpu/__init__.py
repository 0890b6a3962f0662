"""The processor and its memory."""

from plait import _C
from plait.cpu import amp

__all__ = [
    "amp",
    "capability",
    "device_count",
    "empty_cache",
    "is_available",
    "memory_stats",
    "reset_peak_memory_stats",
    "set_cache_limit",
    "synchronize",
]

_CPU = _C.device("cpu")


def is_available() -> bool:
    """Always true."""
    return True


def device_count() -> int:
    """One, however many cores there are."""
    return 1


def synchronize(device: object = None) -> None:
    """Returns at once, since every op on the CPU has finished when it returns."""


def capability() -> str:
    """The vector instructions that plait's own loops use, such as "AVX2"."""
    return _C._cpu_capability()


def memory_stats() -> dict[str, int]:
    """What the allocator holds.

    - `allocated_bytes`: in use by tensors and kernels; `peak_allocated_bytes`: the most it has been
    - `reserved_bytes`: taken from the system, in use or kept for reuse
    - `cache_limit_bytes`: see `set_cache_limit`
    - `system_allocations`: how often the system was asked for memory
    """
    return _C._memory_stats(_CPU)


def reset_peak_memory_stats() -> None:
    """Starts `peak_allocated_bytes` again from what is in use now."""
    _C._reset_peak_memory_stats(_CPU)


def empty_cache() -> None:
    """Returns the memory that is kept for reuse to the system."""
    _C._empty_cache(_CPU)


def set_cache_limit(bytes: int) -> None:
    """Bounds the idle memory that is kept for reuse; by default a quarter of the machine's."""
    _C._set_cache_limit(bytes, _CPU)
