"""What the globals in PyTorch's pickles stand for. No other is ever looked up."""

from argparse import Namespace
from collections import OrderedDict
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import plait
from plait import Tensor
from plait._checkpoint_types.standard import checked, with_attributes
from plait._torch_files import numpy_objects, standard_objects
from plait._torch_files.unpickle import Class, Refused
from plait.storage import TypedStorage

DTYPES = {
    "Bool": plait.bool,
    "Byte": plait.uint8,
    "Char": plait.int8,
    "Short": plait.int16,
    "Int": plait.int32,
    "Long": plait.int64,
    "Half": plait.float16,
    "BFloat16": plait.bfloat16,
    "Float": plait.float32,
    "Double": plait.float64,
    "ComplexFloat": plait.complex64,
    "ComplexDouble": plait.complex128,
}
# These have no storage type of their own.
_NEWER_DTYPES = (plait.uint16, plait.uint32, plait.uint64, plait.float8_e4m3fn, plait.float8_e5m2)
_MAX_RANK = 64
LEGACY_VERSION = 1001


@dataclass(frozen=True, eq=False)
class StorageType:
    dtype: plait.dtype


def name_of(constant: object) -> str:
    """That of a dtype, a layout or a memory format, without the package."""
    return str(constant).partition(".")[2]


def check_count(what: str, value: object) -> int:
    """`value`, if it can be a size, a stride or an offset."""
    if type(value) is not int or not 0 <= value < 2**60:
        raise ValueError(f"{what} is not an integer in [0, 2^60)")
    return value


def _counts(what: str, values: object) -> list[int]:
    if not isinstance(values, tuple | list) or len(values) > _MAX_RANK:
        raise ValueError(f"a tensor's {what}s are not a tuple of at most {_MAX_RANK}")
    return [check_count(f"a tensor's {what}", value) for value in values]


def _tensor(
    storage: object,
    offset: object,
    size: object,
    stride: object,
    requires_grad: bool = False,
    hooks: object = None,
    metadata: object = None,
) -> Tensor:
    if not isinstance(storage, TypedStorage):
        raise ValueError(f"a tensor's storage is a {type(storage).__name__}")
    flags = checked(metadata or {}, dict)
    if flags.keys() - {"conj", "neg"}:
        raise Refused("it has a tensor with unknown flags")
    start = check_count("a tensor's offset", offset)
    shape, strides = _counts("size", size), _counts("stride", stride)
    last = start + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if 0 not in shape and last >= storage._values.numel():
        raise ValueError(
            f"a tensor of shape {shape}, strides {strides} and offset {start} reaches beyond its "
            f"storage of {storage._values.numel()} elements"
        )
    view = storage._values.as_strided(shape, strides, 0 if 0 in shape else start)
    if flags:
        # A copy of each element in the storage, and not of each repetition of it.
        values = storage._values.conj() if flags.get("conj") else storage._values
        view = (-values if flags.get("neg") else values).as_strided(
            shape, strides, view.storage_offset()
        )
    return view.detach().requires_grad_(requires_grad)


def _tensor_of_dtype(storage: object, *arguments: Any) -> Tensor:
    offset, size, stride, requires_grad, hooks, dtype, *metadata = arguments
    data = checked(storage, TypedStorage)._values
    width = checked(dtype, plait.dtype).itemsize
    if data.dtype != plait.uint8 or dtype == plait.bool:
        raise ValueError(f"a tensor of {dtype} lies in a storage of {data.dtype}")
    values = TypedStorage._of(data[: data.numel() // width * width].view(dtype))
    return _tensor(values, offset, size, stride, requires_grad, hooks, *metadata)


def _meta_tensor(dtype: plait.dtype, size: object, stride: object, requires_grad: bool) -> Tensor:
    shape, strides = _counts("size", size), _counts("stride", stride)
    extent = 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))
    values = plait.empty(check_count("a tensor's extent", extent), dtype=dtype, device="meta")
    return _tensor(TypedStorage._of(values), 0, shape, strides, requires_grad)


def _parameter(data: Tensor, requires_grad: bool, hooks: object, state: object = None) -> Tensor:
    parameter = plait.nn.Parameter(data, requires_grad)
    set_attributes(parameter, state)
    return parameter


_PLAIN_TENSOR = Class()


def _tensor_with_attributes(rebuild: Any, cls: object, args: object, state: object) -> Tensor:
    is_plain = cls is _PLAIN_TENSOR and (rebuild is _tensor or rebuild is _tensor_of_dtype)
    if not is_plain or type(args) is not tuple:
        raise Refused("it has a subclass of Tensor")
    tensor: Tensor = rebuild(*args[:9])
    set_attributes(tensor, state)
    return tensor


def set_attributes(target: object, state: object) -> None:
    if isinstance(target, Namespace | SimpleNamespace):
        vars(target).update({checked(name, str): x for name, x in checked(state, dict).items()})
    elif isinstance(target, Tensor | OrderedDict):
        with_attributes(target, state)
    elif state is not None:
        raise ValueError(f"it sets the state of a {type(target).__name__}")


def _device(name: object, index: object = None) -> plait.device:
    if not isinstance(name, str):
        raise ValueError("a device's name is not a string")
    return plait.device(name, None if index is None else check_count("a device's index", index))


def _layout(name: object) -> plait.layout:
    if name != "torch.strided":
        raise Refused(f"it has the layout {name!r:.100}, and plait's tensors are all strided")
    return plait.strided


GLOBALS: dict[str, Any] = {
    **standard_objects.GLOBALS,
    **numpy_objects.GLOBALS,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_of_dtype,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Tensor": _PLAIN_TENSOR,
    "torch.Size": lambda sizes: plait.Size(_counts("size", sizes)),
    "torch.device": _device,
    "torch.serialization._get_layout": _layout,
    "torch.torch_version.TorchVersion": lambda version: checked(version, str),
    "torch.storage.UntypedStorage": StorageType(plait.uint8),
    **{f"torch.{name}Storage": StorageType(dtype) for name, dtype in DTYPES.items()},
    **{f"torch.cuda.{name}Storage": StorageType(dtype) for name, dtype in DTYPES.items()},
    **{f"torch.{name_of(dtype)}": dtype for dtype in (*DTYPES.values(), *_NEWER_DTYPES)},
}
