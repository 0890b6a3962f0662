"""Forward-mode differentiation, on tensors that carry a tangent."""

from contextlib import ContextDecorator
from typing import NamedTuple

from plait import _C
from plait._C import Tensor

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class UnpackedDualTensor(NamedTuple):
    """The values of a tensor, and its tangent if it has one."""

    primal: Tensor
    tangent: Tensor | None


def _check_level(op: str, level: int | None) -> None:
    if level not in (None, 0):
        raise RuntimeError(f"{op}: expected level 0, which is the only one, but got {level!r}")


def enter_dual_level() -> int:
    """Begins what `dual_level` encloses, and returns the level's number."""
    _C._enter_dual_level()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Ends the level, and drops its tangents."""
    _check_level("exit_dual_level", level)
    _C._exit_dual_level()


class dual_level(ContextDecorator):
    """Within it, this thread's ops on dual tensors compute tangents too."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *error: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """A copy of `tensor` that has this tangent."""
    _check_level("make_dual", level)
    return _C._make_dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The values of a tensor, and its tangent or None."""
    _check_level("unpack_dual", level)
    if not _C._has_dual_level():
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(*_C._unpack_dual(tensor))
