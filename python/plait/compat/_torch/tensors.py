"""Private and rarely used functions on tensors, and the dtypes that plait lacks."""

import contextlib
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import plait
from plait import Tensor
from plait.compat._additions import answer, at, provide
from plait.compat._lacking import lack


def _lacking_dtype(name: str) -> object:
    """No tensor has it, and an op that is given it shows its type's name in the error."""
    members = {"__repr__": lambda _: f"torch.{name}"}
    return type(f"torch.{name}, a dtype that plait lacks", (), members)()


provide("complex32 chalf", _lacking_dtype("complex32"))
for _name in ("qint8", "quint8", "qint32", "quint4x2", "quint2x4"):
    provide(_name, _lacking_dtype(_name))
for _name in ("sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"):
    provide(_name, type(f"torch.{_name}, a layout that plait lacks", (), {})())
provide("legacy_contiguous_format", plait.contiguous_format)
provide("_C._TensorMeta", type(Tensor))
provide("_C.TensorBase _C._TensorBase", Tensor)
provide("_VariableFunctionsClass _C._VariableFunctionsClass _C._VariableFunctions _VF", plait)
provide("_C._are_functorch_transforms_active", plait._C._is_transforming)
provide("_C._functorch.is_functorch_wrapped_tensor", plait._C._is_transformed)
provide("_C.Size", plait.Size)
answer(
    "is_inference _is_functional_tensor utils._python_dispatch.is_traceable_wrapper_subclass", False
)
answer("utils._python_dispatch._get_current_dispatch_mode", None)
lack("""
    _tensor_str.PRINT_OPTS _tensor_str._tensor_str
    sparse_csr_tensor utils._python_dispatch.TorchDispatchMode
    _subclasses.FakeTensor _subclasses.FakeTensorMode _subclasses.fake_tensor.FakeTensor
    _subclasses.fake_tensor.FakeTensorMode _ops.OpOverload _ops.OpOverloadPacket
""")

provide("types.Number", int | float | bool)
provide("types.Device", plait.device | str | int | None)
provide("types._size", plait.Size | list[int] | tuple[int, ...])
provide("types._TensorOrTensors", Tensor | Sequence[Tensor])
provide("types.Storage", typing.Any)
for _kind in (int, float, bool, plait.dtype, plait.device, plait.layout):
    provide(f"types._{_kind.__name__}", _kind)


@at("_check_with")
def _check_with(error_type: type[Exception], cond: bool, message: Any = None) -> None:
    if not cond:
        text = message() if callable(message) else message
        raise error_type(text or "Expected cond to be True, but got False.")


@at("_check_tensor_all_with")
def _check_all_with(error_type: type[Exception], cond: Tensor, message: Any = None) -> None:
    _check_with(error_type, cond.is_meta or bool(cond.all()), message)


def _raising(check: Callable[..., None], error_type: type[Exception]) -> Callable[..., None]:
    return lambda cond, message=None: check(error_type, cond, message)


at("_check")(_raising(_check_with, RuntimeError))
at("_check_value")(_raising(_check_with, ValueError))
at("_check_index")(_raising(_check_with, IndexError))
at("_check_type")(_raising(_check_with, TypeError))
at("_check_tensor_all _assert_async")(_raising(_check_all_with, RuntimeError))
at("_check_is_size")(lambda i, message=None: _check_with(RuntimeError, i >= 0, message))
at("_prims_common.is_contiguous_or_false")(lambda tensor: tensor.is_contiguous())
at("_utils._element_size")(lambda dtype: dtype.itemsize)
at("_shape_as_tensor")(lambda tensor: plait.tensor(tensor.shape))
at("expand_copy")(lambda input, size: input.expand(size).clone())
at("get_autocast_cpu_dtype")(lambda: plait.get_autocast_dtype("cpu"))
at("get_autocast_gpu_dtype")(lambda: plait.get_autocast_dtype("cuda"))
at("is_autocast_cpu_enabled")(lambda: plait.is_autocast_enabled("cpu"))


@at("functional.meshgrid meshgrid")
def _meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A Python function, since MONAI looks for `indexing` among its defaults."""
    return plait.meshgrid(*tensors, indexing=indexing or "ij")


@at("get_deterministic_debug_mode")
def _debug_mode() -> int:
    is_on = plait.are_deterministic_algorithms_enabled()
    return 2 - plait.is_deterministic_algorithms_warn_only_enabled() if is_on else 0


@at("_softmax_backward_data")
def _softmax_gradient(grad_output: Tensor, output: Tensor, dim: int, dtype: plait.dtype) -> Tensor:
    return (output * (grad_output - (grad_output * output).sum(dim, keepdim=True))).to(dtype)


@at("_utils._flatten_dense_tensors")
def _flatten(tensors: Sequence[Tensor]) -> Tensor:
    return plait.cat([tensor.reshape(-1) for tensor in tensors])


@at("_utils._unflatten_dense_tensors")
def _unflatten(flat: Tensor, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
    parts = flat.split([tensor.numel() for tensor in tensors])
    return tuple(part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True))


@at("utils.swap_tensors")
def _swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Gives each of two leaves the other's values, gradient, class and attributes."""
    if not (t1.is_leaf and t2.is_leaf):
        raise RuntimeError("swap_tensors: expected two tensors without history")
    parts = [(x.detach(), x.requires_grad, x.grad, type(x), dict(vars(x))) for x in (t2, t1)]
    for tensor, (values, requires_grad, grad, kind, state) in zip((t1, t2), parts, strict=True):
        tensor.grad = None
        tensor.requires_grad_(False).data = values
        tensor.requires_grad_(requires_grad).grad = grad
        if type(tensor) is not kind:
            tensor.__class__ = kind
        vars(tensor).clear()
        vars(tensor).update(state)


@at("_C._nn._parse_to")
def _parse_to(*arguments: Any, **options: Any) -> tuple[Any, ...]:
    """The device, dtype, non_blocking and memory format that `Tensor.to` is asked for."""
    found = {"device": None, "dtype": None, "non_blocking": False, "memory_format": None} | options
    for argument in (*arguments, *([found.pop("tensor")] if "tensor" in found else [])):
        if isinstance(argument, Tensor):
            found |= {"device": argument.device, "dtype": argument.dtype}
        elif isinstance(argument, bool | plait.dtype):
            found["non_blocking" if isinstance(argument, bool) else "dtype"] = argument
        elif argument is not None:
            found["device"] = argument
    device, *rest = found.values()
    if len(rest) != 3:
        raise TypeError(f"to: got the unknown keywords {list(found)[4:]}")
    return None if device is None else plait.device(device), *rest


@at("autograd.set_multithreading_enabled utils._python_dispatch._disable_current_modes")
@contextlib.contextmanager
def _already_so(*_arguments: Any) -> Iterator[None]:
    """A backward pass runs on its caller's thread, and there are no dispatch modes."""
    yield
