"""Checkpoints: safetensors files that hold nested data, with checksums."""

import functools
import io
import os
from collections.abc import Callable, Mapping
from typing import IO, Any

from plait import _C
from plait._C import Tensor, device

__all__ = ["load", "save"]

_File = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]
_MapLocation = str | device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None


def save(obj: object, f: _File) -> None:
    """Writes `obj` to a path or a binary file object.

    `obj` may be any nesting of dicts, lists and tuples that holds tensors, numbers, strings, bytes,
    None, dtypes, devices and sizes. A file already at the path is replaced atomically, so it
    survives any failure.
    """
    if isinstance(f, str | bytes | os.PathLike):
        _C._save_to_path(obj, os.fsencode(f))
    else:
        _check_binary_file("save", f, "write")
        _C._save_to_stream(obj, functools.partial(_write_all, f))


def load(f: _File, map_location: _MapLocation = None, *, weights_only: bool | None = None) -> Any:
    """Reads what `save` wrote, or any safetensors file as a dict of tensors.

    Tensors are read to the CPU. `map_location` moves them on: it is a device, a mapping from "cpu"
    to a device, or a function of a tensor and "cpu" that returns the tensor to use. `weights_only`
    makes no difference, as a checkpoint never holds code. A truncated or corrupt file is a
    RuntimeError that names it.
    """
    place = functools.partial(_place, map_location)
    if isinstance(f, str | bytes | os.PathLike):
        return _C._load_from_path(os.fsencode(f), place)
    _check_binary_file("load", f, "read")
    name = str(getattr(f, "name", type(f).__name__)).encode(errors="replace").decode()
    # The size bounds what a damaged header can make the reader allocate.
    if not (hasattr(f, "seekable") and f.seekable()):
        f = io.BytesIO(f.read())
    start = f.tell()
    f.seek(0, os.SEEK_END)
    size = max(f.tell() - start, 0)
    f.seek(start)
    return _C._load_from_stream(f.read, size, name, place)


def _check_binary_file(op: str, f: object, method: str) -> None:
    if not hasattr(f, method) or isinstance(f, io.TextIOBase):
        raise TypeError(f"{op}: expected a path or a binary file, but got {type(f).__name__}")


def _write_all(f: IO[bytes], data: bytes) -> None:
    # An unbuffered file may take only a part.
    if not isinstance(f, io.RawIOBase):
        f.write(data)
        return
    rest = memoryview(data)
    while rest:
        count = f.write(rest)
        if not count:
            raise BlockingIOError("save: the file takes no more data without blocking")
        rest = rest[count:]


def _place(map_location: _MapLocation, tensor: Tensor) -> Tensor:
    if map_location is None:
        return tensor
    placed: Tensor | None
    if isinstance(map_location, Mapping):
        placed = tensor.detach().to(map_location.get("cpu", "cpu"))
    elif isinstance(map_location, str | device):
        placed = tensor.detach().to(map_location)
    elif callable(map_location):
        placed = map_location(tensor.detach(), "cpu")
    else:
        raise TypeError(
            "load: expected a device, a mapping or a function as map_location, "
            f"but got {type(map_location).__name__}"
        )
    return tensor if placed is None else placed.requires_grad_(tensor.requires_grad)
