"""Exchange of memory with other libraries through DLPack capsules."""

from typing import Any

from plait._C import Tensor, _to_dlpack, from_dlpack

__all__ = ["from_dlpack", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """Returns a capsule over the tensor's memory, which can be consumed once."""
    return _to_dlpack(tensor)
