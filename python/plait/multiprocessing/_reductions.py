"""How a tensor crosses to another process without a copy."""

from __future__ import annotations

import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import plait
from plait import _C, Tensor


class _Memory:
    """Arrives as a uint8 tensor over all of a tensor's shared memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor  # which keeps the descriptor open

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (DupFd(_C._share(self._tensor)),)


# A new process can inherit each descriptor only once, however many views lie in its memory.
_inherited: weakref.WeakKeyDictionary[Any, dict[int, _Memory]] = weakref.WeakKeyDictionary()


def register(kind: type[Any]) -> None:
    """Makes `multiprocessing` share tensors of this class."""
    ForkingPickler.register(kind, reduce_tensor)


def reduce_tensor(tensor: Tensor) -> tuple[Any, ...]:
    """Moves the tensor to shared memory, and describes it as `__reduce__` does."""
    if tensor.requires_grad and not tensor.is_leaf:
        raise RuntimeError(
            "Cowardly refusing to serialize non-leaf tensor which requires_grad, since autograd "
            "does not support crossing process boundaries. Call detach() on it first."
        )
    if not tensor.is_cpu:
        return tensor.__reduce__()
    descriptor, memory = _C._share(tensor), _Memory(tensor)
    if (child := get_spawning_popen()) is not None:
        memory = _inherited.setdefault(child, {}).setdefault(descriptor, memory)
    layout = tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    subclass = None if type(tensor) is Tensor else type(tensor)
    return _rebuild, (subclass, memory, layout, tensor.requires_grad), tensor.__getstate__()


def _open(descriptor: Any) -> Tensor:
    return _C._open_shared(descriptor.detach())


def _rebuild(
    subclass: type[Tensor] | None,
    memory: Tensor,
    layout: tuple[plait.dtype, tuple[int, ...], tuple[int, ...], int],
    requires_grad: bool,
) -> Tensor:
    values = _C._view_shared(memory, *layout)
    tensor: Tensor = Tensor._make_subclass(subclass or Tensor, values, requires_grad)
    return tensor
