"""The functions of one type of accelerator, under the names that `torch.cuda` gives them."""

from __future__ import annotations

import contextlib
import types

from plait import _C
from plait._C import Tensor
from plait._devices import streams
from plait._devices.streams import DeviceLike

# PyTorch's names for what `plait.cpu.memory_stats` reports.
_STATISTICS = {
    "allocated_bytes.all.current": "allocated_bytes",
    "allocated_bytes.all.peak": "peak_allocated_bytes",
    "reserved_bytes.all.current": "reserved_bytes",
    "reserved_bytes.all.peak": "peak_reserved_bytes",
    "num_device_alloc": "system_allocations",
}


class DeviceModule(types.ModuleType):
    """A `device` argument is an index or a device; None is this thread's current one."""

    OutOfMemoryError = _C.OutOfMemoryError

    def __init__(self, kind: str | None) -> None:
        """Without a kind, it follows the current accelerator."""
        super().__init__(f"plait.{kind or 'accelerator'}", f"The {kind} devices.")
        self._kind = kind

        def of_this_kind(base: type) -> type:
            own = {"_plait_kind": kind, "__module__": self.__name__, "__doc__": base.__doc__}
            return type(base.__name__, (base,), own)

        self.Stream: type[streams.Stream] = of_this_kind(streams.Stream)
        self.Event: type[streams.Event] = of_this_kind(streams.Event)

    def __dir__(self) -> list[str]:
        return [*vars(self), *(name for name in vars(DeviceModule) if not name.startswith("_"))]

    def _device(self, device: DeviceLike = None) -> _C.device:
        return streams.resolve(self._kind, device)

    def device_count(self) -> int:
        """Zero where there is no driver."""
        kind = _C.device(self._kind) if self._kind else _C._current_accelerator()
        return 0 if kind is None else _C._device_count(kind)

    def is_available(self) -> bool:
        """Whether there is such a device."""
        return self.device_count() > 0

    def is_initialized(self) -> bool:
        """Whether this process has used such a device."""
        return bool((self._kind or self.is_available()) and _C._opened_devices(self._device()))

    def init(self) -> None:
        """Opens the current device now, rather than at its first use."""
        self.current_device()

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        """Every device can store bfloat16. CUDA's have tensor cores for it from capability 8.0."""
        return self.is_available() and (including_emulation or self.get_device_capability()[0] >= 8)

    def current_device(self) -> int:
        """The index of the device that this thread means where it gives none."""
        return _C._current_device(self._device()).index or 0

    def set_device(self, device: DeviceLike) -> None:
        """See `current_device`. A negative index changes nothing."""
        if not (isinstance(device, int) and device < 0):
            _C._set_current_device(self._device(device))

    def device(self, device: DeviceLike) -> contextlib.AbstractContextManager[None]:
        """Makes a device the current one within a `with` block."""
        return _Selection(self, device)

    def get_device_properties(self, device: DeviceLike = None) -> _C._DeviceProperties:
        """Its `name`, `total_memory`, `multi_processor_count`, `major` and `minor`."""
        return _C._device_properties(self._device(device))

    def get_device_name(self, device: DeviceLike = None) -> str:
        """As its driver gives it."""
        return self.get_device_properties(device).name

    def get_device_capability(self, device: DeviceLike = None) -> tuple[int, int]:
        """The version of its architecture, or zeros."""
        properties = self.get_device_properties(device)
        return properties.major, properties.minor

    def synchronize(self, device: DeviceLike = None) -> None:
        """Waits for the work on all of its streams."""
        _C._synchronize(self._device(device))

    def current_stream(self, device: DeviceLike = None) -> streams.Stream:
        """The stream on which this thread queues work."""
        return self.Stream._plait_over(_C._Stream.current(self._device(device)))

    def default_stream(self, device: DeviceLike = None) -> streams.Stream:
        """The stream with which each thread starts."""
        return self.Stream._plait_over(_C._Stream.default_of(self._device(device)))

    def set_stream(self, stream: streams.Stream | None) -> None:
        """Makes a stream, and its device, the current ones."""
        if stream is not None:
            self.set_device(stream.device)
            stream._plait_stream.make_current()

    def stream(self, stream: streams.Stream | None) -> contextlib.AbstractContextManager[object]:
        """Makes a stream the current one within a `with` block."""
        return self.Stream._plait_over(stream._plait_stream) if stream else contextlib.nullcontext()

    def memory_stats(self, device: DeviceLike = None) -> dict[str, int]:
        """The bytes in use and reserved, with their peaks. It is empty before the first use."""
        if not self.is_initialized():
            return {}
        stats = _C._memory_stats(self._device(device))
        return {name: stats[own] for name, own in _STATISTICS.items()}

    def memory_allocated(self, device: DeviceLike = None) -> int:
        """The bytes that tensors take."""
        return self.memory_stats(device).get("allocated_bytes.all.current", 0)

    def max_memory_allocated(self, device: DeviceLike = None) -> int:
        """The most that `memory_allocated` has been."""
        return self.memory_stats(device).get("allocated_bytes.all.peak", 0)

    def memory_reserved(self, device: DeviceLike = None) -> int:
        """The bytes taken from the driver, in use or kept for reuse."""
        return self.memory_stats(device).get("reserved_bytes.all.current", 0)

    def max_memory_reserved(self, device: DeviceLike = None) -> int:
        """The most that `memory_reserved` has been."""
        return self.memory_stats(device).get("reserved_bytes.all.peak", 0)

    def reset_peak_memory_stats(self, device: DeviceLike = None) -> None:
        """Starts the peaks again from what is in use now."""
        _C._reset_peak_memory_stats(self._device(device))

    def mem_get_info(self, device: DeviceLike = None) -> tuple[int, int]:
        """The free bytes, and all of them."""
        return _C._free_memory(self._device(device)), self.get_device_properties(
            device
        ).total_memory

    def set_per_process_memory_fraction(self, fraction: float, device: DeviceLike = None) -> None:
        """Makes an allocation beyond this part of the memory an OutOfMemoryError."""
        _C._set_memory_fraction(fraction, self._device(device))

    def empty_cache(self) -> None:
        """Returns the memory that is kept for reuse to the driver."""
        if self.is_initialized():
            for device in _C._opened_devices(self._device()):
                _C._empty_cache(device)

    def manual_seed(self, seed: int) -> None:
        """Seeds the default generator, which serves every device, if there is such a device."""
        if self.is_available():
            _C.manual_seed(seed)

    manual_seed_all = manual_seed

    def seed(self) -> None:
        """As `manual_seed`, with a seed from the operating system."""
        if self.is_available():
            _C.seed()

    seed_all = seed

    def initial_seed(self) -> int:
        """That of the default generator."""
        return _C.initial_seed()

    def get_rng_state(self, device: DeviceLike = None) -> Tensor:
        """That of the default generator."""
        _C._current_device(self._device(device))
        return _C.get_rng_state()

    def set_rng_state(self, new_state: Tensor, device: DeviceLike = None) -> None:
        """Takes what `get_rng_state` returned."""
        _C._current_device(self._device(device))
        _C.set_rng_state(new_state)

    def get_rng_state_all(self) -> list[Tensor]:
        """`get_rng_state` for each device."""
        return [_C.get_rng_state() for _ in range(self.device_count())]

    def set_rng_state_all(self, new_states: list[Tensor]) -> None:
        """Takes what `get_rng_state_all` returned."""
        for state in new_states:
            _C.set_rng_state(state)


class _Selection:
    def __init__(self, module: DeviceModule, device: DeviceLike) -> None:
        self._module, self._device = module, device
        self._earlier: list[int] = []

    def __enter__(self) -> None:
        before = self._module.current_device()
        self._module.set_device(self._device)
        self._earlier.append(before)

    def __exit__(self, *_: object) -> None:
        self._module.set_device(self._earlier.pop())
