"""PyTorch's names for back ends. How the ranks were started decides which one they use."""

from __future__ import annotations

from typing import ClassVar

from plait import _C

__all__ = [
    "Backend",
    "is_available",
    "is_gloo_available",
    "is_mpi_available",
    "is_nccl_available",
]


class Backend(str):
    """A back end's name, in lower case. `GLOO` and `MPI` both mean the way that the ranks have."""

    __slots__ = ()

    UNDEFINED = "undefined"
    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"

    #: Every device's tensors travel through the host's memory.
    default_device_backend_map: ClassVar[dict[str, str]] = dict.fromkeys(
        ("cpu", "cuda", "opencl"), GLOO
    )

    def __new__(cls, name: str) -> Backend:
        if not isinstance(name, str):
            raise ValueError(f"Backend: expected a name, but got {name!r}")
        return super().__new__(cls, name.lower())


def check_backend(op: str, backend: str | None) -> None:
    """Takes one name, or names for devices as in "cpu:gloo,cuda:gloo"."""
    if backend in (None, Backend.UNDEFINED):
        return
    for entry in str(backend).lower().split(","):
        device, _, name = entry.rpartition(":")
        is_known = not device or device in Backend.default_device_backend_map
        if not is_known or name not in (Backend.GLOO, Backend.MPI):
            raise ValueError(
                f"{op}: expected the backend 'mpi' or 'gloo', which serve every device, but got "
                f"{backend!r}"
            )


def check_device(op: str, device: object) -> None:
    """For a device that is to carry data, which travels through the host's memory all the same."""
    if device is None:
        return
    named = _C.device(device) if isinstance(device, int) else _C.device(str(device))
    if _C._device_count(named) <= (0 if named.type == "cpu" else named.index or 0):
        raise ValueError(f"{op}: expected a device that is available, but got {device!r}")


def is_available() -> bool:
    """Always true."""
    return True


def is_gloo_available() -> bool:
    """Always true, as plait's own sockets stand in for it."""
    return True


def is_mpi_available() -> bool:
    """Whether the ranks use MPI, which they do if an MPI launcher has started them."""
    return _C._is_over_mpi()


def is_nccl_available() -> bool:
    """Always false."""
    return False
