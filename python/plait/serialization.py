"""Checkpoints: safetensors files that hold nested data, with checksums."""

import functools
import io
import os
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, Literal

from plait import _C
from plait._C import Tensor, device

__all__ = ["load", "save"]

_File = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]
_MapLocation = str | device | Mapping[str, str] | Callable[[Tensor, str], Tensor | None] | None
_Place = Callable[[Tensor, str], Tensor]
#: Reads one of PyTorch's files, given its name for errors.
_Reader = Callable[[IO[bytes], str, _Place], Any]

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")


def save(
    obj: object, f: _File, *, format: Literal["safetensors", "pytorch"] = "safetensors"
) -> None:
    """Writes `obj` to a path or a binary file object.

    `obj` may be any nesting of dicts, lists, tuples, sets and namespaces that holds tensors, plain
    values, paths, and NumPy's arrays, scalars and generators. Tensors that share memory go on
    sharing it. A file already at the path is replaced atomically, so it survives any failure.
    With `format="pytorch"` the file is one that `torch.load` opens, as `load` does too.
    """
    if format == "pytorch":
        # Only now, as zipfile takes longer to import than plait does.
        from plait._torch_files import writer

        _write_pieces(writer.pieces(obj, writer.data_pickler), f)
    elif format != "safetensors":
        raise ValueError(
            f"save: expected the format 'safetensors' or 'pytorch', but got {format!r}"
        )
    elif isinstance(f, str | bytes | os.PathLike):
        _C._save_to_path(obj, os.fsencode(f))
    else:
        _check_binary_file("save", f, "write")
        _C._save_to_stream(obj, functools.partial(_write_all, f))


def load(
    f: _File,
    map_location: _MapLocation = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Reads what `save` wrote, any safetensors file as a dict, or the data in a PyTorch file.

    Tensors return to their devices unless `map_location` says otherwise. It is a device, a mapping
    from the name of the device that they were saved from to another, or a function of a tensor and
    that name which returns the tensor to use. `weights_only` makes no difference, as no code is
    ever run, and `mmap` is a speed hint. A damaged file is a RuntimeError that names it.
    """
    return _load(f, map_location, _read_data)


def _load(f: _File, map_location: _MapLocation, read_pytorch: _Reader) -> Any:
    if isinstance(f, str | bytes | os.PathLike):
        if os.path.isfile(f):
            with open(f, "rb") as file:
                if _is_from_pytorch(file):
                    return read_pytorch(file, os.fsdecode(f), _placer(map_location, os.fsdecode(f)))
        place = functools.partial(_place, map_location, os.fsdecode(f))
        return _C._load_from_path(os.fsencode(f), place)
    _check_binary_file("load", f, "read")
    name = str(getattr(f, "name", type(f).__name__)).encode(errors="replace").decode()
    # The size bounds what a damaged header can make the reader allocate.
    if not (hasattr(f, "seekable") and f.seekable()):
        f = io.BytesIO(f.read())
    if _is_from_pytorch(f):
        return read_pytorch(f, name, _placer(map_location, name))
    start = f.tell()
    f.seek(0, os.SEEK_END)
    size = max(f.tell() - start, 0)
    f.seek(start)
    return _C._load_from_stream(f.read, size, name, functools.partial(_place, map_location, name))


def _is_from_pytorch(f: IO[bytes]) -> bool:
    start = f.tell()
    head = f.read(32)
    f.seek(start)
    # A safetensors file begins with a length, which can look like either, and then a brace.
    return head[8:9] != b"{" and (head.startswith(b"PK\x03\x04") or _LEGACY_MAGIC in head)


def _read_data(f: IO[bytes], name: str, place: _Place) -> Any:
    from plait._torch_files import reader

    return reader.load(f, name, place)


def _placer(map_location: _MapLocation, name: str) -> _Place:
    def place(values: Tensor, location: str) -> Tensor:
        placed = _moved(map_location, values, location)
        return _returned(name, values, location) if placed is None else placed

    return place


def _write_pieces(pieces: Iterable[bytes], f: _File) -> None:
    if isinstance(f, str | bytes | os.PathLike):
        _C._write_file("save", os.fsencode(f), pieces)
        return
    _check_binary_file("save", f, "write")
    for piece in pieces:
        _write_all(f, piece)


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


def _place(map_location: _MapLocation, name: str, tensor: Tensor, location: str) -> Tensor:
    placed = _moved(map_location, tensor.detach(), location)
    if placed is None and location != "cpu":
        placed = _returned(name, tensor.detach(), location)
    return tensor if placed is None else placed.requires_grad_(tensor.requires_grad)


def _returned(name: str, values: Tensor, location: str) -> Tensor:
    """Puts values on the device that they were saved from."""
    try:
        return values.to(location)
    except _C.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise RuntimeError(
            f"load: '{name}' has tensors from the device {location!r:.100}, which is not "
            "available; pass map_location='cpu'"
        ) from error


def _moved(map_location: _MapLocation, values: Tensor, location: str) -> Tensor | None:
    """None where `map_location` leaves the values where they were saved from."""
    if map_location is None:
        return None
    if isinstance(map_location, Mapping):
        # A key may be an alias of the device that the file names.
        names = {source: name for name, source, _ in _C._device_kinds() if name != source}
        kind, colon, index = location.partition(":")
        for key in (location, names.get(kind, kind) + colon + index):
            if key in map_location:
                return values.to(map_location[key])
        return None
    if isinstance(map_location, str | device):
        return values.to(map_location)
    if callable(map_location):
        return map_location(values, location)
    raise TypeError(
        "load: expected a device, a mapping or a function as map_location, "
        f"but got {type(map_location).__name__}"
    )
