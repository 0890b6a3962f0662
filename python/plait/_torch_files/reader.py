"""PyTorch's two containers: a zip archive, and before its version 1.6 a run of pickles."""

import contextlib
import io
import os
import pickletools
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, BinaryIO, NamedTuple, cast

import plait
from plait import _C, Tensor
from plait._torch_files import objects
from plait._torch_files.unpickle import NeedsCode, Refused, Unpickler
from plait.storage import TypedStorage, UntypedStorage

#: Gives the tensor that stands for a storage's values, which were saved from the named device.
Place = Callable[[Tensor, str], Tensor]
#: Reads a pickle, given the function that makes a storage of a persistent id.
Unpickle = Callable[[BinaryIO, Callable[[Any], TypedStorage]], Any]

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


def _describe(identity: Any) -> tuple[str, _Record]:
    """A storage's key and record, from its persistent id."""
    match identity:
        case ("storage", kind, str(key), str(location), length, *view) if view in ([], [None]):
            # The classes of an unpickler that runs code may stand in for `StorageType`.
            dtype = plait.uint8 if kind is UntypedStorage else getattr(kind, "dtype", None)
            if isinstance(dtype, plait.dtype):
                return key, _Record(
                    dtype, location, objects.check_count("a storage's size", length)
                )
    raise Refused("it has a persistent object that is not a whole, typed storage")


class _Archive:
    """The zip format, whose storages can be read in any order."""

    def __init__(self, file: _Window) -> None:
        self._archive = archive = zipfile.ZipFile(cast(IO[bytes], file))
        names = archive.namelist()
        pickles = [name for name in names if name.partition("/")[2] == "data.pkl"]
        if len(pickles) != 1:
            raise Refused("it is a zip archive, but not one that torch.save wrote")
        self._folder = pickles[0].removesuffix("data.pkl")
        if self._folder + "constants.pkl" in names:
            raise Refused("it holds TorchScript, which plait cannot run")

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
        if self._folder + "byteorder" in names and b"".join(self._pieces("byteorder")) != b"little":
            raise Refused("its values are not little-endian")
        self.pickle: BinaryIO = io.BytesIO(b"".join(self._pieces("data.pkl")))

    def _size(self, name: str) -> int:
        return self._archive.getinfo(self._folder + name).file_size

    def _pieces(self, name: str) -> Iterator[bytes]:
        with self._archive.open(self._folder + name) as entry:
            yield from _pieces(entry, self._size(name))

    def read(self, records: dict[str, _Record]) -> Iterator[tuple[str, Tensor]]:
        for key, record in records.items():
            if (size := self._size(f"data/{key}")) != record.nbytes:
                raise ValueError(f"the storage {key!r:.100} has {size} bytes, not {record.nbytes}")
            yield key, _C._read_vector(self._pieces(f"data/{key}"), record.length, record.dtype)


class _Legacy:
    """The older format, whose storages can only be read together, after the main pickle."""

    def __init__(self, file: _Window) -> None:
        self._file, self.pickle = file, cast(BinaryIO, file)
        # The third describes the machine that wrote it, whose values are little-endian anyway.
        _magic, version, _system = (self._plain_pickle() for _ in range(3))
        if version != objects.LEGACY_VERSION:
            raise Refused("its version of PyTorch's format is unknown")

    def _plain_pickle(self) -> Any:
        def no_storage(identity: object) -> None:
            raise ValueError("a storage is out of place")

        return Unpickler({}, no_storage, objects.set_attributes).load(self.pickle)

    def check_room(self, records: Iterable[_Record]) -> None:
        needed, left = sum(8 + r.nbytes for r in records), self._file.size - self._file.tell()
        if needed > left:
            raise ValueError(f"its storages need {needed} bytes, and {left} are left")

    def read(self, records: dict[str, _Record]) -> Iterator[tuple[str, Tensor]]:
        keys, file = self._plain_pickle(), self._file
        if not all(isinstance(key, str) for key in keys) or sorted(keys) != sorted(records):
            raise ValueError("its list of storages is not that of its tensors")
        self.check_room(records.values())
        for key in keys:
            record = records[key]
            if int.from_bytes(file.read(8), "little") != record.length:
                raise ValueError(f"the storage {key!r:.100} does not have {record.length} elements")
            yield key, _C._read_vector(_pieces(file, record.nbytes), record.length, record.dtype)


def _open(file: IO[bytes]) -> _Archive | _Legacy:
    window = _Window(file)
    is_zip = window.read(2) == b"PK"
    window.seek(0)
    return _Archive(window) if is_zip else _Legacy(window)


@contextlib.contextmanager
def blaming(name: str, only_refusals: bool = False) -> Iterator[None]:
    """Turns what is wrong with a file into an error that names it."""
    try:
        yield
    except plait.OutOfMemoryError:
        raise
    except NeedsCode as error:
        raise RuntimeError(
            f"load: refusing '{name}': {error}. Only tensors, plain values and containers of them "
            "load, so save a model's state_dict()"
        ) from error
    except Refused as error:
        raise RuntimeError(f"load: refusing '{name}': {error}") from None
    except _DAMAGE as error:
        if only_refusals and isinstance(error, RuntimeError):
            raise
        raise RuntimeError(
            f"load: '{name}' is a truncated or corrupt PyTorch file: {error!s:.500}"
        ) from error


def _unpickle(
    pickle: BinaryIO,
    unpickle: Unpickle,
    make: Callable[[str, _Record], Tensor],
) -> tuple[Any, dict[str, _Record]]:
    """The object and its storages' records. `make` is called once for each storage."""
    records: dict[str, _Record] = {}
    values: dict[str, Tensor] = {}

    def load_storage(identity: Any) -> Any:
        match identity:
            case ("module", type() as kind, *_source):
                return kind  # the older format keeps each layer's source beside its class
        key, record = _describe(identity)
        # Empty storages can share a key.
        known = records.setdefault(key, record)
        if known != record and (known.length or record.length):
            raise ValueError(f"the storage {key!r:.100} is described in two ways")
        if key not in values:
            values[key] = make(key, record)
        return TypedStorage._of(values[key] if record.length else values[key].to(record.dtype))

    return unpickle(pickle, load_storage), records


def _only_data(pickle: BinaryIO, load_storage: Callable[[Any], TypedStorage]) -> Any:
    return Unpickler(objects.GLOBALS, load_storage, objects.set_attributes).load(pickle)


def load(file: IO[bytes], name: str, place: Place) -> Any:
    """Reads a seekable file from its present position, and runs no code."""
    with blaming(name):
        container = _open(file)
        start = container.pickle.tell()
        # A first pass checks everything, and lists the storages.
        _, records = _unpickle(
            container.pickle,
            _only_data,
            lambda _, record: plait.empty(record.length, dtype=record.dtype, device="meta"),
        )
        values = dict(container.read(records))
    end = file.tell()
    container.pickle.seek(start)
    loaded, _ = _unpickle(
        container.pickle, _only_data, lambda key, record: place(values.pop(key), record.location)
    )
    file.seek(end)
    return loaded


def load_with(unpickle: Unpickle, file: IO[bytes], name: str, place: Place) -> Any:
    """The same in one pass of `unpickle`, which may therefore have effects."""
    with blaming(name):
        container = _open(file)
    unfilled: dict[str, Tensor] = {}

    def make(key: str, record: _Record) -> Tensor:
        with blaming(name):
            if isinstance(container, _Archive):
                ((_, values),) = container.read({key: record})
            else:
                container.check_room([record])
                values = plait.empty(record.length, dtype=record.dtype, device="cpu")
        placed = place(values, record.location)
        if isinstance(container, _Legacy):
            unfilled[key] = placed
        return placed

    loaded, records = _unpickle(container.pickle, unpickle, make)
    if isinstance(container, _Legacy):
        with blaming(name):
            for key, values in container.read(records):
                unfilled[key].data.copy_(values)
    return loaded


def names_in(file: IO[bytes], name: str) -> set[str]:
    """The classes and functions that the main pickle names."""
    names, texts = set(), ["", ""]
    with blaming(name):
        for opcode, argument, _ in pickletools.genops(_open(file).pickle):
            if opcode.name in ("GLOBAL", "STACK_GLOBAL"):
                names.add(".".join(texts[-2:] if argument is None else argument.split(" ")))
            elif isinstance(argument, str):
                texts.append(argument)
    return {each.replace("__builtin__.", "builtins.") for each in names}
