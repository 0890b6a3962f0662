"""The memory beneath a tensor and its views, as a flat vector."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Self

from plait import _C
from plait._C import Tensor

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]

_Device = _C.device | str | int | None


class _Vector:
    """What both kinds of storage do with their elements."""

    _values: Tensor

    @classmethod
    def _of(cls, values: Tensor) -> Self:
        storage = object.__new__(cls)
        storage._values = values
        return storage

    @property
    def device(self) -> _C.device:
        """Where the memory is."""
        return self._values.device

    @property
    def is_cuda(self) -> bool:
        """Whether that is a CUDA device."""
        return self._values.is_cuda

    @property
    def _cdata(self) -> int:
        return _C._storage_identity(self._values) + self._values.storage_offset()

    def size(self) -> int:
        """The number of elements."""
        return self._values.numel()

    def element_size(self) -> int:
        """The bytes of one element."""
        return self._values.itemsize

    def nbytes(self) -> int:
        """The size in bytes."""
        return self._values.nbytes

    def data_ptr(self) -> int:
        """The address of the first byte, or 0 if there is none."""
        return 0 if self._values.is_meta or not self.size() else self._values.data_ptr()

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return list(self._values.tolist())

    def clone(self) -> Self:
        """A copy."""
        return self._of(self._values.clone())

    def to(self, *, device: _Device, non_blocking: bool = False) -> Self:
        """The storage on a device; itself if it is there already."""
        moved = self._values.to(device, non_blocking=non_blocking)
        return self if moved is self._values else self._of(moved)

    def cpu(self) -> Self:
        """`to` the CPU."""
        return self.to(device="cpu")

    def cuda(self, device: _Device = None, non_blocking: bool = False) -> Self:
        """`to` a CUDA device."""
        return self._of(self._values.cuda(device, non_blocking))

    def copy_(self, source: _Vector, non_blocking: bool = False) -> Self:
        """Overwrites the elements with those of a storage of the same size."""
        if not isinstance(source, _Vector) or source.size() != self.size():
            got = f"{source.size()}" if isinstance(source, _Vector) else type(source).__name__
            raise RuntimeError(f"copy_: expected a storage of size {self.size()}, but got {got}")
        self._values.copy_(source._values, non_blocking)
        return self

    def fill_(self, value: float) -> Self:
        """Sets every element."""
        self._values.fill_(value)
        return self

    def share_memory_(self) -> Self:
        """Moves the memory to where other processes can use it."""
        self._values.share_memory_()
        return self

    def is_shared(self) -> bool:
        """Whether `share_memory_` has done so."""
        return self._values.is_shared()

    def is_pinned(self) -> bool:
        """Whether the memory is page-locked for an accelerator."""
        return self._values.is_pinned()

    def __len__(self) -> int:
        return self.size()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int | slice) -> Any:
        part = self._values[index]
        if not isinstance(index, slice):
            return part.item()
        if index.step not in (None, 1):
            raise RuntimeError(f"storage: expected a slice with step 1, but got {index.step}")
        return self._of(part)

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._values[index] = value

    def __copy__(self) -> Self:
        return self.clone()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.size()} {self._values.dtype} on {self.device}>"


def _new(contents: int | Sequence[float], dtype: _C.dtype, device: _Device) -> Tensor:
    if isinstance(contents, int):
        return _C.empty(contents, dtype=dtype, device=device)
    return _C.tensor(list(contents), dtype=dtype, device=device).flatten()


class UntypedStorage(_Vector):
    """A vector of bytes, of a size or from numbers. A slice of it shares its memory."""

    def __init__(self, contents: int | Sequence[int] = 0, /, *, device: _Device = None) -> None:
        self._values = _new(contents, _C.uint8, device)

    @classmethod
    def from_file(
        cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0
    ) -> Self:
        """Maps the first `nbytes` of a file. With `shared`, writes reach it, and it may grow."""
        import numpy

        if shared:
            with open(filename, "ab") as file:
                file.truncate(max(file.tell(), nbytes))
        if not 0 <= nbytes <= (size := os.path.getsize(filename)):
            raise RuntimeError(
                f"from_file: expected at most the {size} bytes of '{filename}', but got {nbytes}"
            )
        if not nbytes:
            return cls()
        mapped = numpy.memmap(filename, mode="r+" if shared else "c", shape=nbytes)
        return cls._of(_C.from_numpy(numpy.asarray(mapped)))

    def untyped(self) -> Self:
        """Itself."""
        return self

    def _as(self, dtype: _C.dtype) -> Tensor:
        """Its whole elements of `dtype`, in a tensor whose own storage starts with them."""
        values = self._values[: self.size() // dtype.itemsize * dtype.itemsize]
        if values.is_cpu and values.nbytes and self.size() != values.untyped_storage().size():
            values = _C.from_numpy(values.numpy())
        if not self._is_aligned(dtype):
            raise RuntimeError(
                f"expected a storage that is aligned to the {dtype.itemsize} bytes of {dtype}, but "
                f"got one that starts at byte {self._values.storage_offset()}"
            )
        return values.view(dtype)

    def _is_aligned(self, dtype: _C.dtype) -> bool:
        return self._values.storage_offset() % dtype.itemsize == 0


class TypedStorage(_Vector):
    """A vector of one dtype: of a size, from numbers, or over the bytes of `wrap_storage`."""

    def __init__(
        self,
        contents: int | Sequence[float] = 0,
        /,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: _C.dtype | None = None,
        device: _Device = None,
    ) -> None:
        dtype = dtype or _C.get_default_dtype()
        if wrap_storage is None:
            self._values = _new(contents, dtype, device)
        elif contents == 0 and device is None:
            self._values = wrap_storage._as(dtype)
        else:
            raise RuntimeError("TypedStorage: expected no size or device beside wrap_storage")

    @property
    def dtype(self) -> _C.dtype:
        """That of its elements."""
        return self._values.dtype

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return UntypedStorage._of(self._values.view(_C.uint8))

    _untyped_storage = property(untyped)


def is_storage(obj: object) -> bool:
    """Whether it is a storage of either kind."""
    return isinstance(obj, _Vector)


# So that `a.untyped_storage() is b.untyped_storage()` tells whether they share memory.
_living: weakref.WeakValueDictionary[tuple[int, int], UntypedStorage]
_living = weakref.WeakValueDictionary()


def _over(data: Tensor) -> UntypedStorage:
    """What `Tensor.untyped_storage` gives."""
    return _living.setdefault((_C._storage_identity(data), len(data)), UntypedStorage._of(data))


def _typed(data: Tensor, dtype: _C.dtype) -> TypedStorage:
    """What `Tensor.storage` gives."""
    return TypedStorage(wrap_storage=_over(data), dtype=dtype)


def _set(
    tensor: Tensor,
    source: Tensor | UntypedStorage | TypedStorage | None,
    offset: int | None,
    size: Sequence[int] | None,
    stride: Sequence[int] | None,
) -> None:
    """What `Tensor.set_` does."""
    if tensor.requires_grad and _C.is_grad_enabled():
        raise RuntimeError("set_: expected a tensor that requires no gradient, or no_grad()")
    if source is None:
        source = tensor.new_empty(0)
    if isinstance(source, UntypedStorage):
        values = source._as(tensor.dtype)
    elif isinstance(source, Tensor | TypedStorage):
        values = source.detach() if isinstance(source, Tensor) else source._values
    else:
        raise TypeError(f"set_: expected a tensor or a storage, but got {type(source).__name__}")
    if (values.dtype, values.device) != (tensor.dtype, tensor.device):
        raise RuntimeError(
            f"set_: expected a source of {tensor.dtype} on {tensor.device}, but got "
            f"{values.dtype} on {values.device}"
        )
    if size is not None:
        dense = [math.prod(size[axis + 1 :]) for axis in range(len(size))]
        values = values.as_strided(size, stride or dense, values.storage_offset() + (offset or 0))
    elif offset is not None or stride is not None:
        raise TypeError("set_: expected a size beside storage_offset or stride")
    tensor.data = values
