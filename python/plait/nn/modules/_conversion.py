"""Moves a module's tensors to another dtype, device or memory format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import plait
from plait import Tensor
from plait.nn.modules._registry import Tree, modules_under
from plait.nn.parameter import is_lazy

Conversion = Callable[[Tensor], Tensor]


class Convertible(Tree, Protocol):
    def _apply(self, fn: Conversion, recurse: bool = True) -> Self: ...


M = TypeVar("M", bound=Convertible)


def parse_to(
    *args: Any,
    device: plait.device | str | int | None = None,
    dtype: plait.dtype | None = None,
    non_blocking: bool = False,
    memory_format: plait.memory_format | None = None,
) -> Conversion:
    """What `Module.to` does to each tensor."""
    for argument in args:
        if isinstance(argument, Tensor) and device is None and dtype is None:
            device, dtype = argument.device, argument.dtype
        elif isinstance(argument, plait.dtype) and dtype is None:
            dtype = argument
        elif (isinstance(argument, str | plait.device) or type(argument) is int) and device is None:
            device = argument
        elif not (argument is None or isinstance(argument, bool)):
            raise TypeError(
                f"Module.to: expected one device, one dtype or one tensor, but got {argument!r}"
            )
    if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
        raise TypeError(f"Module.to: expected a floating-point dtype, but got {dtype}")
    if isinstance(device, str | int):
        device = plait.device(device)
    ranks = {plait.channels_last: (4,), plait.channels_last_3d: (5,)}

    def conversion(tensor: Tensor) -> Tensor:
        if device is not None:
            tensor = tensor.to(device, non_blocking=non_blocking)
        if dtype is not None and tensor.is_floating_point():
            tensor = tensor.to(dtype)
        elif dtype is not None and tensor.is_complex():
            # Only its precision changes, so that no imaginary part is lost.
            tensor = tensor.cdouble() if dtype.to_real() is plait.float64 else tensor.cfloat()
        if memory_format is not None and tensor.dim() in ranks.get(memory_format, (4, 5)):
            tensor = tensor.to(memory_format=memory_format)
        return tensor

    return conversion


def of_floats(dtype: plait.dtype) -> Conversion:
    """What `Module.double` and its like do, which leave complex tensors alone."""
    return lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor


def convert_tree(root: M, conversion: Conversion, recurse: bool = True) -> M:
    """Buffers are replaced, so those that were one tensor are made one again."""
    places: dict[int, list[tuple[Tree, str]]] = {}
    for module in modules_under(root) if recurse else (root,):
        for name, buffer in module._buffers.items():
            if buffer is not None:
                places.setdefault(id(buffer), []).append((module, name))
    # Overrides of `_apply` need not know `recurse`.
    result = root._apply(conversion) if recurse else root._apply(conversion, False)
    for (first, first_name), *others in places.values():
        for other, name in others:
            other._buffers[name] = first._buffers[first_name]
    return result


def convert_own_tensors(module: Tree, conversion: Conversion) -> None:
    """Parameters stay the same objects, so that ties and optimizers survive."""
    with plait.no_grad():
        for parameter in module._parameters.values():
            if parameter is None:
                continue
            values = conversion(parameter.data if is_lazy(parameter) else parameter.detach())
            grad = parameter.grad
            grad = None if grad is None else conversion(grad)
            parameter.grad = None
            parameter.data = values
            parameter.grad = grad
    for name, buffer in module._buffers.items():
        if is_lazy(buffer):
            buffer.data = conversion(buffer.data)
        elif buffer is not None:
            module._buffers[name] = conversion(buffer)
