"""Writes PyTorch's two formats. Each has a pickle, and after it the bytes of each storage."""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, cast

import plait
from plait import Tensor
from plait._torch_files import objects
from plait.storage import TypedStorage, UntypedStorage

#: Gives what is pickled as the global of PyTorch's that has this name.
Resolve = Callable[[str], Any]

_STORAGE_TYPES = {dtype: f"torch.{name}Storage" for name, dtype in objects.DTYPES.items()}
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_PIECE_BYTES = 1 << 22
#: PyTorch's `mmap=True` uses the values where they lie in the file.
_ALIGNMENT = 64
_LOCAL_HEADER_BYTES, _EXTRA_HEADER_BYTES, _ZIP64_BYTES = 30, 4, 20


def reduce_tensor(tensor: Tensor, resolve: Resolve, whole: bool = True) -> tuple[Any, ...]:
    """How PyTorch pickles it. Unless `whole`, it takes only the memory that it spans."""
    state = tensor.__getstate__()
    with plait.overrides._dispatch.DisableTorchFunctionSubclass():
        values, requires_grad = tensor.detach().as_subclass(Tensor), tensor.requires_grad
    if isinstance(tensor, plait.nn.Parameter):
        arguments: tuple[Any, ...] = (values, requires_grad, OrderedDict())
        if not state:
            return resolve("torch._utils._rebuild_parameter"), arguments
        return resolve("torch._utils._rebuild_parameter_with_state"), (*arguments, state)

    dtype, shape, strides = values.dtype, tuple(values.shape), values.stride()
    if values.is_meta:
        rebuild, arguments = (
            "_rebuild_meta_tensor_no_storage",
            (dtype, shape, strides, requires_grad),
        )
    else:
        storage, offset = values.untyped_storage(), values.storage_offset()
        if not whole:
            span = 1 + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            first = offset * dtype.itemsize
            storage, offset = storage[first : first + span * dtype.itemsize * (0 not in shape)], 0
        arguments = (offset, shape, strides, requires_grad, OrderedDict())
        if dtype in _STORAGE_TYPES:
            data = storage._values[: storage.size() // dtype.itemsize * dtype.itemsize]
            rebuild, arguments = (
                "_rebuild_tensor_v2",
                (TypedStorage._of(data.view(dtype)), *arguments),
            )
        else:
            rebuild, arguments = "_rebuild_tensor_v3", (storage, *arguments, dtype)
    function = resolve(f"torch._utils.{rebuild}")
    is_plain = type(tensor) in (Tensor, plait.nn.Buffer)
    if is_plain and not state:
        return function, arguments
    kind = resolve("torch.Tensor") if is_plain else type(tensor)
    return resolve("torch._tensor._rebuild_from_type_v2"), (function, kind, arguments, state or {})


class _Stored(NamedTuple):
    key: str
    #: In elements.
    length: int
    data: Tensor


class Pickling:
    """A base, before a kind of `pickle.Pickler`, that sets the storages aside."""

    def __init__(self, file: IO[bytes], protocol: int, resolve: Resolve) -> None:
        super().__init__(file, protocol)  # type: ignore[call-arg]
        self.resolve = resolve
        #: What a persistent id ends with. The older format has a place for a part of a storage.
        self.suffix: tuple[None, ...] = ()
        self.storages: dict[tuple[Any, ...], _Stored] = {}

    def persistent_id(self, value: object) -> tuple[Any, ...] | None:
        if not isinstance(value, TypedStorage | UntypedStorage):
            return None
        data = value.untyped()._values
        kind = _STORAGE_TYPES.get(value.dtype) if isinstance(value, TypedStorage) else None
        identity = (value.untyped()._cdata, len(data), kind)
        length = value.size() if kind else len(data)
        key = self.storages.setdefault(identity, _Stored(str(len(self.storages)), length, data)).key
        kind = kind or "torch.storage.UntypedStorage"
        return "storage", self.resolve(kind), key, str(value.device), length, *self.suffix

    def reducer_override(self, value: Any) -> Any:
        # A subclass may have its own way.
        ordinary = (Tensor.__reduce_ex__, plait.nn.Parameter.__reduce_ex__)
        if isinstance(value, Tensor) and type(value).__reduce_ex__ in ordinary:
            return reduce_tensor(value, self.resolve)
        if isinstance(value, plait.Size):
            return self.resolve("torch.Size"), (tuple(value),)
        if isinstance(value, plait.device):
            parts = (value.type,) if value.index is None else (value.type, value.index)
            return self.resolve("torch.device"), parts
        if isinstance(value, plait.layout):
            return self.resolve("torch.serialization._get_layout"), ("torch.strided",)
        return NotImplemented


@dataclass(frozen=True)
class _Global:
    """A name of PyTorch's, which `pickle` could only write by importing it."""

    name: str

    def __call__(self) -> None:
        """`pickle` insists that what rebuilds an object is callable."""


class _DataPickler(Pickling, pickle._Pickler):
    """Refuses what `plait.load` could not read back. Only Python's own pickler can be told how."""

    def reducer_override(self, value: Any) -> Any:
        return value.name if isinstance(value, _Global) else super().reducer_override(value)

    def save_global(self, value: Any, name: str | None = None) -> None:
        if isinstance(value, _Global):
            path = value.name
        elif isinstance(value, plait.dtype):
            path = f"torch.{name}"
        else:
            path = f"{value.__module__}.{name or value.__qualname__}"
        if path not in objects.GLOBALS:
            raise TypeError(
                f"save: expected tensors, plain values and containers of them, but got {path}; for "
                "a model or an optimizer, save its state_dict()"
            )
        if not path.startswith("torch."):
            return super().save_global(value, name)  # type: ignore[misc, no-any-return]
        module, _, name = path.rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        return None


def data_pickler(file: IO[bytes]) -> Pickling:
    return _DataPickler(file, 2, _Global)


class _Sink(io.RawIOBase):
    """Collects what `zipfile` writes, which then never seeks."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.size = 0

    def write(self, data: Any) -> int:
        self.pieces.append(bytes(data))
        self.size += len(data)
        return len(data)

    def drain(self) -> list[bytes]:
        pieces, self.pieces = self.pieces, []
        return pieces


def _pieces_of(data: Tensor) -> Iterator[bytes]:
    for start in range(0, len(data), _PIECE_BYTES):
        yield data[start : start + _PIECE_BYTES].cpu().numpy().tobytes()


def _archive(main: bytes, storages: list[_Stored]) -> Iterator[bytes]:
    entries: list[tuple[str, int, Iterator[bytes]]] = [
        (name, len(data), iter([data]))
        for name, data in (("data.pkl", main), ("byteorder", b"little"), ("version", b"3\n"))
    ]
    entries += [(f"data/{key}", len(data), _pieces_of(data)) for key, _, data in storages]
    sink = _Sink()
    with zipfile.ZipFile(cast(IO[bytes], sink), "w") as archive:
        for name, size, pieces in entries:
            info = zipfile.ZipInfo(f"archive/{name}")
            is_large = size >= zipfile.ZIP64_LIMIT
            header = _LOCAL_HEADER_BYTES + _EXTRA_HEADER_BYTES + _ZIP64_BYTES * is_large
            padding = -(sink.size + header + len(info.filename)) % _ALIGNMENT
            info.extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
            with archive.open(info, "w", force_zip64=is_large) as entry:
                for piece in pieces:
                    entry.write(piece)
                    yield from sink.drain()
    yield from sink.drain()


def _run_of_pickles(main: bytes, storages: list[_Stored]) -> Iterator[bytes]:
    sizes = {"short": 2, "int": 4, "long": 4}
    machine = {
        "protocol_version": objects.LEGACY_VERSION,
        "little_endian": True,
        "type_sizes": sizes,
    }
    yield b"".join(
        pickle.dumps(part, 2) for part in (_LEGACY_MAGIC, objects.LEGACY_VERSION, machine)
    )
    yield main
    yield pickle.dumps([storage.key for storage in storages], 2)
    for storage in storages:
        yield storage.length.to_bytes(8, "little")
        yield from _pieces_of(storage.data)


def pieces(
    value: object, make_pickler: Callable[[IO[bytes]], Pickling], is_zip: bool = True
) -> Iterator[bytes]:
    """The file's bytes. Whatever cannot be pickled raises at once, before any is written."""
    main = io.BytesIO()
    pickler = make_pickler(main)
    pickler.suffix = () if is_zip else (None,)
    cast(pickle.Pickler, pickler).dump(value)
    container = _archive if is_zip else _run_of_pickles
    return container(main.getvalue(), list(pickler.storages.values()))
