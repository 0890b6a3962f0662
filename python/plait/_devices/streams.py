"""Queues of work on a device, and points within them."""

from __future__ import annotations

from typing import Self

from plait import _C

DeviceLike = _C.device | str | int | None


def resolve(kind: str | None, device: DeviceLike) -> _C.device:
    """The device that an argument means for a type, which by default is the current accelerator."""
    if isinstance(device, str | _C.device):
        device = _C.device(str(device))
        if kind is not None and device.type != _C.device(kind).type:
            raise ValueError(f"expected a {kind} device, but got {device}")
        return device
    if kind is None:
        if (accelerator := _C._current_accelerator()) is None:
            raise RuntimeError("Cannot access accelerator device when none is available.")
        kind = accelerator.type
    return _C.device(kind, device)


class Stream:
    """Work on one stream runs in order, and beside that on others. In a `with` block it is current.

    `priority` is a speed hint.
    """

    _plait_kind: str | None = None

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self._plait_stream = _C._Stream.make(resolve(self._plait_kind, device))
        self._plait_outer: list[tuple[_C.device, _C._Stream]] = []

    @classmethod
    def _plait_over(cls, stream: _C._Stream) -> Self:
        made = cls.__new__(cls)
        made._plait_stream, made._plait_outer = stream, []
        return made

    @property
    def device(self) -> _C.device:
        """Whose stream it is."""
        return self._plait_stream.place

    @property
    def stream_id(self) -> int:
        """0 for the default stream."""
        return self._plait_stream.id

    @property
    def native_handle(self) -> int:
        """What the driver knows it by."""
        return self._plait_stream.handle

    cuda_stream = native_handle

    def query(self) -> bool:
        """Whether all of its work is done."""
        return self._plait_stream.is_done()

    def synchronize(self) -> None:
        """Waits for all of its work."""
        self._plait_stream.synchronize()

    def record_event(self, event: Event | None = None) -> Event:
        """Records an event, or a new one, after the work so far."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Holds its later work back until the event is done."""
        self._plait_stream.wait(event._plait_event)

    def wait_stream(self, stream: Stream) -> None:
        """Holds its later work back until the other's work so far is done."""
        self.wait_event(stream.record_event())

    def __enter__(self) -> Self:
        self._plait_outer.append((_C._current_device(self.device), _C._Stream.current(self.device)))
        _C._set_current_device(self.device)
        self._plait_stream.make_current()
        return self

    def __exit__(self, *exception: object) -> None:
        device, stream = self._plait_outer.pop()
        stream.make_current()
        _C._set_current_device(device)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"Stream(device={self.device}, stream_id={self.stream_id})"


class Event:
    """The point in a stream at which it was last recorded. `blocking` is a speed hint."""

    _plait_kind: str | None = None

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: other processes cannot share an event")
        self._plait_event = _C._DeviceEvent(enable_timing)

    def record(self, stream: Stream | None = None) -> None:
        """Places it after the work so far on a stream, by default the current one."""
        self._plait_event.record(self._plait_or_current(stream))

    def wait(self, stream: Stream | None = None) -> None:
        """Holds a stream's later work back until this is done."""
        self._plait_or_current(stream).wait(self._plait_event)

    def query(self) -> bool:
        """Whether the work before it is done."""
        return self._plait_event.is_done()

    def synchronize(self) -> None:
        """Waits for the work before it."""
        self._plait_event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds. Both need `enable_timing`, and must be done."""
        return self._plait_event.milliseconds_until(end_event._plait_event)

    def _plait_or_current(self, stream: Stream | None) -> _C._Stream:
        return (
            stream._plait_stream if stream else _C._Stream.current(resolve(self._plait_kind, None))
        )
