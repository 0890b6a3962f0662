"""The functions and classes that PyTorch's pickles name, for unpicklers that import them."""

import io
from typing import Any

import plait
from plait import Tensor
from plait._torch_files import objects, reader, writer
from plait.compat._additions import ADDITIONS, at, provide
from plait.storage import TypedStorage, UntypedStorage


def resolve(path: str) -> Any:
    """The global of PyTorch's that has this full name."""
    module, _, name = path.rpartition(".")
    added = ADDITIONS.get(module, {})
    return added[name] if name in added else getattr(plait, name)


def _under_its_name(name: str) -> None:
    rebuild = objects.GLOBALS[f"torch.{name}"]
    # A function of its own, since the reader gives one of them several names.
    at(name)(lambda *arguments: rebuild(*arguments))  # noqa: PLW0108


for _name in ("tensor", "tensor_v2", "tensor_v3", "meta_tensor_no_storage", "parameter"):
    _under_its_name(f"_utils._rebuild_{_name}")
_under_its_name("serialization._get_layout")


def set_state(target: Any, state: Any) -> Any:
    """Does what `pickle` does with the result of `__getstate__`."""
    if hasattr(type(target), "__setstate__"):
        target.__setstate__(state)
        return target
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(target).update(attributes)
    for name, value in (slots or {}).items():
        setattr(target, name, value)
    return target


@at("_utils._rebuild_parameter_with_state")
def _parameter_with_state(data: Tensor, requires_grad: bool, hooks: object, state: Any) -> Any:
    return set_state(plait.nn.Parameter(data, requires_grad), state)


@at("_tensor._rebuild_from_type_v2")
def rebuild_subclass(func: Any, new_type: type[Tensor], args: tuple[Any, ...], state: Any) -> Any:
    plain = func(*args)
    return set_state(Tensor._make_subclass(new_type, plain, plain.requires_grad), state)


def _storage_type(dtype: plait.dtype) -> type:
    """Such as `FloatStorage`, which makes a `TypedStorage` of one dtype."""

    class Meta(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, TypedStorage) and instance.dtype is dtype

    def from_buffer(buffer: Any, *_: object) -> TypedStorage:
        return TypedStorage._of(plait.frombuffer(bytearray(buffer), dtype=dtype))

    members = {
        "dtype": dtype,
        "__new__": lambda _, *contents: TypedStorage(*contents, dtype=dtype),
        **dict.fromkeys(("from_buffer", "_from_buffer"), staticmethod(from_buffer)),
    }
    return Meta("", (), members)


for _name, _dtype in objects.DTYPES.items():
    at(f"{_name}Storage cuda.{_name}Storage")(_storage_type(_dtype))
provide("storage.UntypedStorage", UntypedStorage)
provide("Storage", ADDITIONS["torch"]["FloatStorage"])
provide("_tensor.Tensor", Tensor)


@at("storage._load_from_bytes")
def _load_from_bytes(data: bytes) -> Any:
    return reader.load(io.BytesIO(data), "a pickled storage", lambda values, to: values.to(to))


def reduce_storage(storage: TypedStorage | UntypedStorage, protocol: int) -> tuple[Any, ...]:
    return _load_from_bytes, (b"".join(writer.pieces(storage, writer.data_pickler, is_zip=False)),)


def reduce_tensor(tensor: Tensor, protocol: int) -> tuple[Any, ...]:
    return writer.reduce_tensor(tensor, resolve, whole=False)
