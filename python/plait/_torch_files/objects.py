"""What the globals in PyTorch's pickles stand for. No other is ever looked up."""

from collections import Counter, OrderedDict
from dataclasses import dataclass
from typing import Any

import plait
from plait import Tensor
from plait._torch_files.unpickle import Refused, checked_keys

_DTYPES = {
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
}
_MAX_RANK = 64


@dataclass(frozen=True, eq=False)
class StorageType:
    dtype: plait.dtype


@dataclass(frozen=True, eq=False)
class Storage:
    values: Tensor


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
    if not isinstance(storage, Storage):
        raise ValueError(f"a tensor's storage is a {type(storage).__name__}")
    if metadata:
        raise Refused("it has a lazily negated or conjugated tensor")
    start = check_count("a tensor's offset", offset)
    shape, strides = _counts("size", size), _counts("stride", stride)
    last = start + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    if 0 not in shape and last >= storage.values.numel():
        raise ValueError(
            f"a tensor of shape {shape}, strides {strides} and offset {start} reaches beyond its "
            f"storage of {storage.values.numel()} elements"
        )
    view = storage.values.as_strided(shape, strides, 0 if 0 in shape else start)
    return view.detach().requires_grad_(requires_grad)


def _meta_tensor(dtype: plait.dtype, size: object, stride: object, requires_grad: bool) -> Tensor:
    shape, strides = _counts("size", size), _counts("stride", stride)
    extent = 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, strides, strict=True))
    values = plait.empty(check_count("a tensor's extent", extent), dtype=dtype, device="meta")
    return _tensor(Storage(values), 0, shape, strides, requires_grad)


def _parameter(data: Tensor, requires_grad: bool, hooks: object, state: object = None) -> Tensor:
    parameter = plait.nn.Parameter(data, requires_grad)
    set_attributes(parameter, state)
    return parameter


class _PlainTensor:
    """Stands for the class `torch.Tensor`, which must not be callable."""


def _tensor_with_attributes(rebuild: object, cls: object, args: object, state: object) -> Tensor:
    if rebuild is not _tensor or not isinstance(cls, _PlainTensor) or type(args) is not tuple:
        raise Refused("it has a subclass of Tensor")
    tensor = _tensor(*args[:8])
    set_attributes(tensor, state)
    return tensor


def set_attributes(target: object, state: object) -> None:
    """Sets data on a tensor or an OrderedDict, but hides none of their methods."""
    if state is None:
        return
    if not isinstance(target, Tensor | OrderedDict) or type(state) is not dict:
        raise ValueError(f"it sets the state of a {type(target).__name__}")
    for name, value in state.items():
        if not isinstance(name, str) or name.startswith("__") or hasattr(type(target), name):
            raise Refused(f"it sets the attribute {name!r:.100} of a {type(target).__name__}")
        vars(target)[name] = value


def _listed(items: object) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise ValueError(f"a {type(items).__name__} stands where a list should")
    return list(items)


def _ordered_dict(pairs: object = ()) -> OrderedDict[Any, Any]:
    listed = _listed(pairs)
    if not all(isinstance(pair, list | tuple) for pair in listed):
        raise ValueError("the items of an OrderedDict are not pairs")
    checked_keys(key for key, _ in listed)
    return OrderedDict(listed)


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    if encoding not in ("latin1", "latin-1"):
        raise Refused("it asks for an encoding other than latin1")
    return str.encode(text, "latin1")


def _device(name: object, index: object = None) -> plait.device:
    if not isinstance(name, str):
        raise ValueError("a device's name is not a string")
    return plait.device(name, None if index is None else check_count("a device's index", index))


GLOBALS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _tensor_with_attributes,
    "torch.Tensor": _PlainTensor(),
    "torch.Size": lambda sizes: plait.Size(_counts("size", sizes)),
    "torch.device": _device,
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: Counter(dict(dict.items(counts))),
    "builtins.set": lambda items=(): set(checked_keys(_listed(items))),
    "builtins.bytes": _bytes,
    "builtins.bytearray": lambda data=b"": bytearray(memoryview(data)),
    "_codecs.encode": _bytes,
    **{f"torch.{name}Storage": StorageType(dtype) for name, dtype in _DTYPES.items()},
    **{f"torch.cuda.{name}Storage": StorageType(dtype) for name, dtype in _DTYPES.items()},
    **{str(dtype).replace("plait", "torch"): dtype for dtype in _DTYPES.values()},
}
