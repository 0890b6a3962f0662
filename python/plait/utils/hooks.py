"""The handle by which a hook is removed."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from plait import _C

__all__ = ["RemovableHandle"]

_ids = itertools.count()


class RemovableHandle:
    """Names the entry `id` of a dict of hooks. As a context manager it removes it on exit."""

    _extras: Sequence[dict[int, Any]] = ()

    def __init__(
        self,
        hooks_dict: dict[int, Any],
        *,
        extra_dict: dict[int, Any] | list[dict[int, Any]] | None = None,
    ) -> None:
        self._hooks = hooks_dict
        self._extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or ()
        # Unpickled hooks keep the ids that another process gave them.
        self.id = next(number for number in _ids if number not in hooks_dict)

    def remove(self) -> None:
        """Removes the hook, if it is still there, and its entries in `extra_dict`."""
        for entries in (self._hooks, *self._extras):
            entries.pop(self.id, None)

    def __enter__(self) -> RemovableHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _TensorHookHandle(RemovableHandle):
    """A tensor's hooks are kept by the extension."""

    def __init__(self, handle: _C._HookHandle) -> None:
        super().__init__({})
        self._handle = handle

    def remove(self) -> None:
        self._handle.remove()
