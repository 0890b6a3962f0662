"""Passes that put their batches in pinned memory, or on a device."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import plait
from plait import Tensor
from plait._devices.streams import Event, Stream
from plait.utils.data._collate import _mapping_like, _sequence_like
from plait.utils.data._loading.loader import Loader
from plait.utils.data._loading.passes import Activity, Pass
from plait.utils.data._loading.progress import Progress


def map_tensors(
    batch: Any, on_tensor: Callable[[Tensor], Tensor], method: str = "", *arguments: Any
) -> Any:
    """Any other object that has `method` is left to that."""
    if isinstance(batch, Tensor):
        return on_tensor(batch)
    if hasattr(batch, method):
        return getattr(batch, method)(*arguments)

    def each(item: Any) -> Any:
        return map_tensors(item, on_tensor, method, *arguments)

    if isinstance(batch, Mapping):
        return _mapping_like(batch, {key: each(value) for key, value in batch.items()})
    if isinstance(batch, list | tuple):
        items = list(map(each, batch))
        return tuple(items) if type(batch) is tuple else _sequence_like(batch, items)
    return batch


def _pinned(tensor: Tensor, device: plait.device) -> Tensor:
    return tensor.pin_memory(device) if tensor.is_cpu else tensor


@functools.cache
def _copying_stream(device: plait.device) -> Stream:
    """One for all passes, since each stream keeps memory of its own."""
    return Stream(device)


class PinningPass(Pass):
    def __init__(self, loader: Loader, activity: Activity, device: plait.device) -> None:
        super().__init__(loader, activity)
        self._device = device

    def _next(self) -> Any:
        return map_tensors(super()._next(), lambda x: _pinned(x, self._device), "pin_memory")


class PrefetchingPass(Pass):
    """It is one batch ahead, but shows the loader's state as of the batch that it has delivered."""

    def __init__(self, loader: Loader, activity: Activity, device: plait.device) -> None:
        self._device = plait.empty(0, device=device).device
        super().__init__(loader, activity)
        self._terminations = activity.terminations
        self._ahead: tuple[Any, Event | None] | Exception | None = None
        self._shown: Progress | None = None

    def _next(self) -> Any:
        activity = self._activity
        if activity.terminations != self._terminations:
            raise StopIteration
        due, self._ahead = self._ahead or self._fetch(), None
        if isinstance(due, StopIteration):
            if activity.progress is self._shown:
                activity.progress = None
            raise StopIteration
        self._shown = copy.deepcopy(self._engine.order.progress) if self._engine else None
        try:
            self._ahead = None if isinstance(due, Exception) else self._fetch()
        finally:
            if not activity.resumes:
                activity.progress = self._shown
        if isinstance(due, Exception):
            try:
                raise due
            finally:
                del due  # a cycle through this frame would keep the workers alive
        batch, copied = due
        if copied:
            Stream._plait_over(plait._C._Stream.current(self._device)).wait_event(copied)
        return batch

    def _fetch(self) -> tuple[Any, Event | None] | Exception:
        device = self._device
        try:
            batch = super()._next()
            if device.type in ("cpu", "meta"):
                return map_tensors(batch, lambda x: x.to(device), "to", device), None
            stream = _copying_stream(device)

            def send(tensor: Tensor) -> Tensor:
                if not tensor.is_cpu:
                    return tensor.to(device)
                with stream:
                    return tensor.pin_memory(device).to(device, non_blocking=True)

            return map_tensors(batch, send, "to", device), stream.record_event()
        except StopIteration:
            return StopIteration()
        except Exception as error:
            return error
