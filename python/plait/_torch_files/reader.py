"""PyTorch's two containers: a zip archive, and before its version 1.6 a run of pickles."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, BinaryIO, NamedTuple, cast

import plait
from plait import _C, Tensor
from plait._torch_files import objects
from plait._torch_files.unpickle import NeedsCode, Refused, Unpickler

#: Gives the tensor that stands for a storage's values, which were saved from the named device.
Place = Callable[[Tensor, str], Tensor]

_PIECE_BYTES = 1 << 18
#: PyTorch does not compress, but other tools repack its archives.
_MAX_EXPANSION = 100
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, EOFError, RuntimeError),
    *(zipfile.BadZipFile, zlib.error),
)


class _Record(NamedTuple):
    """A storage, as the pickle describes it."""

    dtype: plait.dtype
    location: str
    length: int

    @property
    def nbytes(self) -> int:
        return self.length * self.dtype.itemsize


class _Window:
    """The rest of a file. No read asks for more than there is, since that would allocate it."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._start = file, file.tell()
        self.size = max(file.seek(0, os.SEEK_END) - self._start, 0)
        self.seek(0)

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self.size)[whence]
        self._file.seek(self._start + min(max(position, 0), self.size))
        return self.tell()

    def read(self, count: int = -1) -> bytes:
        rest = self.size - self.tell()
        return self._file.read(rest if count < 0 else min(count, rest))

    def readline(self) -> bytes:
        return self._file.readline()


def _pieces(file: IO[bytes] | _Window, count: int) -> Iterator[bytes]:
    while count and (piece := file.read(min(count, _PIECE_BYTES))):
        count -= len(piece)
        yield piece


class _Contents:
    """The main pickle. A first pass over it checks everything, and lists the storages."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._start = file, file.tell()
        self.records: dict[str, _Record] = {}
        self._unpickle(self._note)

    def _unpickle(self, values_of: Callable[[str, _Record], Tensor]) -> Any:
        def load_storage(identity: Any) -> objects.Storage:
            match identity:
                case (
                    "storage",
                    objects.StorageType(dtype),
                    str(key),
                    str(location),
                    length,
                    *view,
                ) if view in ([], [None]):
                    record = _Record(
                        dtype, location, objects.check_count("a storage's size", length)
                    )
                    return objects.Storage(values_of(key, record))
            raise Refused("it has a persistent object that is not a whole, typed storage")

        self._file.seek(self._start)
        return Unpickler(objects.GLOBALS, load_storage, objects.set_attributes).load(self._file)

    def _note(self, key: str, record: _Record) -> Tensor:
        # Empty storages can share a key.
        known = self.records.setdefault(key, record)
        if known != record and (known.length or record.length):
            raise ValueError(f"the storage {key!r:.100} is described in two ways")
        return plait.empty(record.length, dtype=record.dtype, device="meta")

    def build(self, values: dict[str, Tensor]) -> Any:
        def values_of(key: str, record: _Record) -> Tensor:
            return values[key] if record.length else values[key].to(record.dtype)

        return self._unpickle(values_of)


def _read_zip(file: _Window) -> tuple[_Contents, dict[str, Tensor]]:
    archive = zipfile.ZipFile(cast(IO[bytes], file))
    pickles = [name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"]
    if len(pickles) != 1:
        raise Refused("it is a zip archive, but not one that torch.save wrote")
    folder = pickles[0].removesuffix("data.pkl")

    entries = archive.infolist()
    stored, unpacked = sum(e.compress_size for e in entries), sum(e.file_size for e in entries)
    if stored > file.size:
        raise ValueError(f"its entries claim {stored} bytes, and it has {file.size}")
    if unpacked > _MAX_EXPANSION * file.size:
        raise Refused(f"it would expand over {_MAX_EXPANSION} times, to {unpacked} bytes")
    for entry in entries:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refused("it is compressed with a method other than deflate")
    if archive.getinfo(pickles[0]).CRC == 0:
        # PyTorch can be told to write no checksums. zipfile checks those that it finds.
        for entry in entries:
            del entry.CRC

    def pieces(name: str) -> Iterator[bytes]:
        with archive.open(folder + name) as entry:
            yield from _pieces(entry, archive.getinfo(folder + name).file_size)

    if folder + "byteorder" in archive.namelist() and b"".join(pieces("byteorder")) != b"little":
        raise Refused("its values are not little-endian")
    contents = _Contents(io.BytesIO(b"".join(pieces("data.pkl"))))
    values = {}
    for key, record in contents.records.items():
        size = archive.getinfo(f"{folder}data/{key}").file_size
        if size != record.nbytes:
            raise ValueError(f"the storage {key!r:.100} has {size} bytes, not {record.nbytes}")
        values[key] = _C._read_vector(pieces(f"data/{key}"), record.length, record.dtype)
    return contents, values


def _read_legacy(file: _Window) -> tuple[_Contents, dict[str, Tensor]]:
    def no_storage(identity: object) -> None:
        raise ValueError("a storage is out of place")

    def plain_pickle() -> Any:
        return Unpickler({}, no_storage, objects.set_attributes).load(cast(BinaryIO, file))

    # The third describes the machine that wrote the file, whose values are little-endian anyway.
    _magic, version, _system = plain_pickle(), plain_pickle(), plain_pickle()
    if version != 1001:
        raise Refused("its version of PyTorch's format is unknown")
    contents = _Contents(cast(BinaryIO, file))
    keys = plain_pickle()
    if not all(isinstance(key, str) for key in keys) or sorted(keys) != sorted(contents.records):
        raise ValueError("its list of storages is not that of its tensors")
    needed = sum(8 + record.nbytes for record in contents.records.values())
    if needed > file.size - file.tell():
        raise ValueError(
            f"its storages need {needed} bytes, and {file.size - file.tell()} are left"
        )
    values = {}
    for key in keys:
        record = contents.records[key]
        if int.from_bytes(file.read(8), "little") != record.length:
            raise ValueError(f"the storage {key!r:.100} does not have {record.length} elements")
        values[key] = _C._read_vector(_pieces(file, record.nbytes), record.length, record.dtype)
    return contents, values


def load(file: IO[bytes], name: str, place: Place) -> Any:
    """Reads a seekable file from its present position."""
    window = _Window(file)
    read = _read_zip if window.read(2) == b"PK" else _read_legacy
    window.seek(0)
    try:
        contents, values = read(window)
    except plait.OutOfMemoryError:
        raise
    except NeedsCode as error:
        raise RuntimeError(
            f"load: refusing '{name}': {error}. Only tensors, plain values and containers of them "
            "load, so save a model's state_dict()"
        ) from None
    except Refused as error:
        raise RuntimeError(f"load: refusing '{name}': {error}") from None
    except _DAMAGE as error:
        raise RuntimeError(
            f"load: '{name}' is a truncated or corrupt PyTorch file: {error!s:.500}"
        ) from error
    for key, record in contents.records.items():
        values[key] = place(values[key], record.location)
    return contents.build(values)
