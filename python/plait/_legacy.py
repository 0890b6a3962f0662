"""`FloatTensor` and its kin, which stand for CPU tensors of one dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from plait import _C
from plait._C import Tensor
from plait._size import Size
from plait.storage import TypedStorage

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


class _LegacyType(type):
    dtype: _C.dtype

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype and instance.is_cpu


class _LegacyTensor(metaclass=_LegacyType):
    dtype: ClassVar[_C.dtype]

    def __new__(cls, *arguments: Any) -> Tensor:  # type: ignore[misc]
        """Shares the values of a tensor, copies data, or takes sizes."""
        if len(arguments) != 1 or isinstance(arguments[0], Size):
            return _C.empty(*(arguments or (0,)), dtype=cls.dtype, device="cpu")
        (source,) = arguments
        if isinstance(source, Tensor):
            if source.dtype is not cls.dtype or not source.is_cpu:
                raise TypeError(
                    f"{cls.__name__}: expected a tensor of this type, but got {name_of(source)}"
                )
            return source.view_as(source)
        if hasattr(source, "__len__"):
            return _C.tensor(source, dtype=cls.dtype, device="cpu")
        return _C.empty(source, dtype=cls.dtype, device="cpu")


class BoolTensor(_LegacyTensor):
    """Makes a CPU tensor of bool, from data or of a size."""

    dtype = _C.bool


class ByteTensor(_LegacyTensor):
    """Makes a CPU tensor of uint8, from data or of a size."""

    dtype = _C.uint8


class CharTensor(_LegacyTensor):
    """Makes a CPU tensor of int8, from data or of a size."""

    dtype = _C.int8


class ShortTensor(_LegacyTensor):
    """Makes a CPU tensor of int16, from data or of a size."""

    dtype = _C.int16


class IntTensor(_LegacyTensor):
    """Makes a CPU tensor of int32, from data or of a size."""

    dtype = _C.int32


class LongTensor(_LegacyTensor):
    """Makes a CPU tensor of int64, from data or of a size."""

    dtype = _C.int64


class HalfTensor(_LegacyTensor):
    """Makes a CPU tensor of float16, from data or of a size."""

    dtype = _C.float16


class BFloat16Tensor(_LegacyTensor):
    """Makes a CPU tensor of bfloat16, from data or of a size."""

    dtype = _C.bfloat16


class FloatTensor(_LegacyTensor):
    """Makes a CPU tensor of float32, from data or of a size."""

    dtype = _C.float32


class DoubleTensor(_LegacyTensor):
    """Makes a CPU tensor of float64, from data or of a size."""

    dtype = _C.float64


_NAMES = {kind.dtype: kind.__name__ for kind in _LegacyTensor.__subclasses__()}
_NAMES |= {_C.uint16: "UInt16Tensor", _C.uint32: "UInt32Tensor", _C.uint64: "UInt64Tensor"}
_NAMES |= {_C.complex64: "ComplexFloatTensor", _C.complex128: "ComplexDoubleTensor"}
_NAMES |= {_C.float8_e4m3fn: "Float8_e4m3fnTensor", _C.float8_e5m2: "Float8_e5m2Tensor"}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}
for _kind in _LegacyTensor.__subclasses__():
    _kind.__module__ = "plait"


def name_of(tensor: Tensor) -> str:
    """What `tensor.type()` gives."""
    place = "" if tensor.is_cpu else f".{tensor.device.type}"
    return f"{Tensor.__module__}{place}.{_NAMES[tensor.dtype]}"


def new(
    model: Tensor,
    *arguments: Any,
    size: Sequence[int] | None = None,
    device: _C.device | str | None = None,
) -> Tensor:
    """What `model.new(...)` gives."""
    if device is not None and _C.device(str(device)).type != model.device.type:
        raise RuntimeError(f"new: expected device {model.device}, but got {device}")
    if size is not None:
        if arguments:
            raise TypeError("new: expected either size= or positional arguments, but got both")
        return model.new_empty(size)
    if len(arguments) != 1 or isinstance(arguments[0], Size):
        return model.new_empty(*(arguments or (0,)))
    (source,) = arguments
    if isinstance(source, TypedStorage):
        return model.new_empty(0).set_(source)
    if isinstance(source, Tensor):
        if name_of(source) != name_of(model):
            raise TypeError(f"new: expected a {name_of(model)}, but got a {name_of(source)}")
        return source.view_as(source)
    return model.new_tensor(source) if hasattr(source, "__len__") else model.new_empty(source)


def convert(tensor: Tensor, target: object) -> Tensor:
    """What `tensor.type(target)` gives."""
    if isinstance(target, _C.dtype):
        return tensor.to(target)
    if isinstance(target, _LegacyType):
        return tensor.to("cpu", target.dtype)
    if target is Tensor:
        return tensor.to("cpu", _C.get_default_dtype())
    if not isinstance(target, str):
        raise TypeError(f"type: expected a dtype, a tensor type or its name, but got {target!r}")
    # Programs spell these names out, and changing their imports leaves the strings as they were.
    match target.split("."):
        case ["plait" | "torch", "Tensor"]:
            return convert(tensor, Tensor)
        case ["plait" | "torch", name] if name in _DTYPES:
            return tensor.to("cpu", _DTYPES[name])
        case ["plait" | "torch", device, name] if name in _DTYPES:
            return tensor.to(device, _DTYPES[name])
    raise ValueError(f"type: expected a name such as 'plait.FloatTensor', but got {target!r}")
