"""PyTorch's other spellings of what plait has under another name."""

from __future__ import annotations

import sys
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.storage import TypedStorage, UntypedStorage


def asarray(
    obj: Any,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor` that always copies if `copy` is True, and never if it is False."""
    if isinstance(obj, UntypedStorage):
        dtype = dtype or _C.get_default_dtype()
        # The bytes may be viewed as any dtype later, and a slice of a file can start anywhere.
        is_usable = obj._is_aligned(_C.float64)
        obj = (obj if is_usable or copy is False else obj.clone())._as(dtype)
    elif isinstance(obj, TypedStorage):
        obj = obj._values
    if isinstance(obj, (bytes, bytearray, memoryview)):
        raise TypeError(
            f"asarray: expected a tensor, an array or numbers, but got {type(obj).__name__}"
        )
    result = _C.as_tensor(obj, dtype, device)
    is_shared = _shares_memory(result, obj)
    if copy is False and not is_shared:
        raise ValueError(
            f"asarray: copy=False, but this {type(obj).__name__} needs a copy to become "
            f"a {result.dtype} tensor on {result.device}"
        )
    if copy and is_shared:
        result = result.clone()
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)


def _shares_memory(tensor: Tensor, source: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy is not None and isinstance(source, numpy.ndarray):
        return tensor.is_cpu and (source.size == 0 or tensor.data_ptr() == source.ctypes.data)
    return tensor is source


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`nn.functional.embedding` with the weight first. A negative `padding_idx` means none."""
    padding = padding_idx if padding_idx >= 0 else None
    return _C._embedding(
        indices, weight, padding, scale_grad_by_freq=scale_grad_by_freq, sparse=sparse
    )


def frombuffer(
    buffer: Any, *, dtype: _C.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector over `count` elements of a buffer's memory, or all, from the byte `offset` on."""
    import numpy

    raw = numpy.frombuffer(buffer, numpy.uint8)
    size = dtype.itemsize
    end = offset + count * size if count >= 0 else raw.size
    if not 0 <= offset < end <= raw.size or (end - offset) % size:
        raise ValueError(
            f"frombuffer: expected one or more whole elements of {dtype} within the {raw.size} "
            f"bytes, but got offset={offset} and count={count}"
        )
    part = raw[offset:end]
    if part.ctypes.data % size:
        raise ValueError(
            f"frombuffer: expected memory that is aligned to {size} bytes, but got offset={offset}"
        )
    return _C.from_numpy(part).view(dtype).requires_grad_(requires_grad)


def scalar_tensor(
    s: complex,
    *,
    dtype: _C.dtype | None = None,
    device: _C.device | str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A 0-d tensor, in the default dtype even for an integer."""
    if dtype is None and not isinstance(s, complex):
        dtype = _C.get_default_dtype()
    return _C.full((), s, dtype=dtype, device=device, requires_grad=requires_grad)


def typename(obj: object, /) -> str:
    """A tensor's `type()`, and otherwise the full name of a class, a function or a value's type."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    named: Any = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(obj, "__module__", None)
    return str(
        named.__qualname__ if module in (None, "builtins") else f"{module}.{named.__qualname__}"
    )


def _assert(condition: object, message: str) -> None:
    """`assert` as a function."""
    if not condition:
        raise AssertionError(message)
