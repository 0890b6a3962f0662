"""NVIDIA's GPUs, or whichever device `alias_device` has put in their place."""

from plait._devices.module import DeviceModule as _DeviceModule
from plait.cuda import amp as amp

_devices = _DeviceModule("cuda")

Event = _devices.Event
OutOfMemoryError = _devices.OutOfMemoryError
Stream = _devices.Stream
current_device = _devices.current_device
current_stream = _devices.current_stream
default_stream = _devices.default_stream
device = _devices.device
device_count = _devices.device_count
empty_cache = _devices.empty_cache
get_device_capability = _devices.get_device_capability
get_device_name = _devices.get_device_name
get_device_properties = _devices.get_device_properties
get_rng_state = _devices.get_rng_state
get_rng_state_all = _devices.get_rng_state_all
init = _devices.init
initial_seed = _devices.initial_seed
is_available = _devices.is_available
is_bf16_supported = _devices.is_bf16_supported
is_initialized = _devices.is_initialized
manual_seed = _devices.manual_seed
manual_seed_all = _devices.manual_seed_all
max_memory_allocated = _devices.max_memory_allocated
max_memory_reserved = _devices.max_memory_reserved
mem_get_info = _devices.mem_get_info
memory_allocated = _devices.memory_allocated
memory_reserved = _devices.memory_reserved
memory_stats = _devices.memory_stats
reset_peak_memory_stats = _devices.reset_peak_memory_stats
seed = _devices.seed
seed_all = _devices.seed_all
set_device = _devices.set_device
set_per_process_memory_fraction = _devices.set_per_process_memory_fraction
set_rng_state = _devices.set_rng_state
set_rng_state_all = _devices.set_rng_state_all
set_stream = _devices.set_stream
stream = _devices.stream
synchronize = _devices.synchronize

__all__ = [name for name in dir() if not name.startswith("_")]
