"""Whichever accelerator there is: "cuda" if that is available, or else one that is in use."""

from plait import _C
from plait._devices.module import DeviceModule

_devices = DeviceModule(None)

current_device_index = _devices.current_device
current_stream = _devices.current_stream
device_count = _devices.device_count
device_index = _devices.device
empty_cache = _devices.empty_cache
is_available = _devices.is_available
max_memory_allocated = _devices.max_memory_allocated
max_memory_reserved = _devices.max_memory_reserved
memory_allocated = _devices.memory_allocated
memory_reserved = _devices.memory_reserved
memory_stats = _devices.memory_stats
reset_peak_memory_stats = _devices.reset_peak_memory_stats
set_device_index = _devices.set_device
set_stream = _devices.set_stream
synchronize = _devices.synchronize


def current_accelerator(check_available: bool = False) -> _C.device | None:
    """Its type, as a device without an index. Only one that is available counts."""
    return _C._current_accelerator()


__all__ = [name for name in dir() if name[0].islower()]
