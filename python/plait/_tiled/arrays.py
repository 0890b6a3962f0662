"""Reads and writes parts of arrays that may lie on disk."""

import contextlib
import errno
import mmap
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from plait import _C

#: A memory map is copied in slabs that span at most this, and their pages are given back.
SLAB_BYTES = 4 << 20
#: Touching one page can map all of the huge page around it.
HUGE_PAGE = 2 << 20


def checked(value: Any, role: str) -> Any:
    """An array with NumPy's slicing, or a tensor's view as one."""
    if isinstance(value, _C.Tensor):
        return value.detach().numpy()
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"tiled: expected {role} to have no mask, but got a masked array; pass its data and "
            f"its mask as arrays of their own"
        )
    if not all(hasattr(value, name) for name in ("shape", "dtype", "__getitem__")):
        raise TypeError(
            f"tiled: expected {role} to be an array with a shape, a dtype and slicing, but got "
            f"{_C._type_of(value)}"
        )
    return value


def _owners(array: Any) -> Iterator[Any]:
    """An array, the one that it views, and so on to what owns the memory."""
    while isinstance(array, np.ndarray):
        yield array
        array = array.base
    yield array


def _memory_map(array: Any) -> np.memmap[Any, Any] | None:
    """The array that was made with the map beneath this one."""
    for owner in _owners(array):
        if isinstance(owner, np.memmap) and isinstance(owner.base, mmap.mmap):
            return owner
    return None


def is_private_map(array: Any) -> bool:
    """Whether changes to the array never reach the file that it maps."""
    mapped = _memory_map(array)
    return mapped is not None and mapped.mode == "c"


def _slabs(view: NDArray[Any], part: NDArray[Any]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    low, high = byte_bounds(view)
    if high - low <= SLAB_BYTES:
        yield view, part
        return
    axis = max(range(view.ndim), key=lambda d: abs(view.strides[d]) * (view.shape[d] > 1))
    for halves in zip(np.array_split(view, 2, axis), np.array_split(part, 2, axis), strict=True):
        yield from _slabs(*halves)


def _give_back(view: NDArray[Any], pages: mmap.mmap) -> None:
    """The pages stay in the system's cache, written ones too, but are no longer the process's."""
    first = np.frombuffer(pages, np.uint8).ctypes.data
    low, high = byte_bounds(view)
    start = max(low - HUGE_PAGE - first, 0) // mmap.PAGESIZE * mmap.PAGESIZE
    # Locked pages cannot go.
    with contextlib.suppress(OSError):
        pages.madvise(mmap.MADV_DONTNEED, start, high + HUGE_PAGE - first - start)


def transfer(array: Any, start: Sequence[int], part: NDArray[Any], *, writes: bool) -> None:
    """Copies `part` from the array, or into it."""
    index = tuple(slice(first, first + n) for first, n in zip(start, part.shape, strict=True))
    mapped = _memory_map(array)
    # A private map's changes would be lost with its pages.
    if mapped is None or mapped.mode == "c":
        if writes:
            array[index] = part
        else:
            part[...] = array[index]
        return
    assert isinstance(mapped.base, mmap.mmap)
    for view, slab in _slabs(np.asarray(array)[*index, ...], part):
        np.copyto(*((view, slab) if writes else (slab, view)), casting="unsafe")
        _give_back(view, mapped.base)


def _bytes_in_file(array: NDArray[Any], mapped: np.memmap[Any, Any]) -> range:
    shift = mapped.offset - mapped.ctypes.data
    return range(*(bound + shift for bound in byte_bounds(array)))


def overlap(a: Any, b: Any) -> bool:
    """Whether writing one array may change the other, as far as that can be told."""
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        # HDF5's datasets have the one, and Zarr's arrays the other.
        marks = [(getattr(a, name, None), getattr(b, name, None)) for name in ("id", "store_path")]
        return a is b or any(own is not None and own == other for own, other in marks)
    first, second = _memory_map(a), _memory_map(b)
    if first is None or second is None or first is second:
        return np.shares_memory(a, b)
    own, other = _bytes_in_file(a, first), _bytes_in_file(b, second)
    meet = max(own.start, other.start) < min(own.stop, other.stop)
    return meet and second.filename is not None and lies_in(first, second.filename)


def lies_in(array: Any, path: str | os.PathLike[str]) -> bool:
    """Whether the array is a memory map of that file, by any of its names."""
    mapped = _memory_map(array)
    if mapped is None or mapped.filename is None:
        return False
    try:
        return Path(mapped.filename).samefile(path)
    except OSError:
        return False


def overlaps_itself(array: Any) -> bool:
    """Whether a step along some dimension stays within what those of smaller strides span."""
    if not isinstance(array, np.ndarray) or array.size == 0:
        return False
    span = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if size > 1 and stride < span:
            return True
        span += stride * (size - 1)
    return False


def _file_to_replace(path: Path) -> os.stat_result | None:
    try:
        old = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise ValueError(f"tiled: expected a regular file as out, but {str(path)!r} is not one")
    # A rename asks only the folder, and would replace a write-protected file.
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return old


def _inherit(descriptor: int, old: os.stat_result) -> None:
    """Takes the old file's group, owner and permissions, as far as the caller's rights allow."""
    with contextlib.suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, old.st_mode & 0o777)


@contextlib.contextmanager
def new_file(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Iterator[NDArray[Any]]:
    """A memory map of a `.npy` file, which gets its name only if the block ends well."""
    if path.suffix != ".npy":
        raise ValueError(f"tiled: expected a path that ends in .npy as out, but got {str(path)!r}")
    old, target = _file_to_replace(path), path.resolve()
    partial = target.with_name(f"{target.name}.{secrets.token_hex(4)}.partial")
    partial.touch(0o666 if old is None else 0o600, exist_ok=False)
    try:
        array = np.lib.format.open_memmap(partial, "w+", dtype, shape)
        with partial.open("r+b") as file:
            # A full disk would otherwise kill the process as it writes to the map.
            os.posix_fallocate(file.fileno(), 0, partial.stat().st_size)
            if old is not None:
                _inherit(file.fileno(), old)
        yield array
        partial.replace(target)
        array.filename = str(target)
    finally:
        partial.unlink(missing_ok=True)
