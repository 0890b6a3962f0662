"""Ops of your own that plait does not look into, such as those that call NumPy or C."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, overload

from plait.library._call import DynamicSize
from plait.library._definition import CustomOpDef, DeviceTypes, definitions, find

__all__ = [
    "CustomOpDef",
    "custom_op",
    "get_ctx",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_vmap",
]

_Function = Callable[..., Any]


@overload
def custom_op(
    name: str,
    fn: None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> Callable[[_Function], CustomOpDef]: ...
@overload
def custom_op(
    name: str,
    fn: _Function,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> CustomOpDef: ...
def custom_op(
    name: str,
    fn: _Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
) -> Any:
    """Makes an op of a function whose arguments and result are annotated.

    Args:
        name: "namespace::name". The op is also `plait.ops.namespace.name`.
        mutates_args: The names of the arguments that the function writes to, or "unknown" for all.
        device_types: Those that the function is the kernel for; by default all.
        schema: Takes the place of the annotations, as in "(Tensor x, int dim=0) -> Tensor".
    """

    def define(function: _Function) -> CustomOpDef:
        op = CustomOpDef(name, function, mutates_args, schema)
        op.register_kernel(device_types, function)
        definitions[name] = op
        return op

    return define if fn is None else define(fn)


def _resolved(op: str | CustomOpDef) -> CustomOpDef:
    if not isinstance(op, str | CustomOpDef):
        raise ValueError(f"library: expected a custom op or its name, but got {op!r}")
    return find(op) if isinstance(op, str) else op


def register_kernel(
    op: str | CustomOpDef, device_types: DeviceTypes, func: _Function | None = None, /
) -> Any:
    """`op.register_kernel`, for an op or its name."""
    return _resolved(op).register_kernel(device_types, func)


def register_fake(op: str | CustomOpDef, func: _Function | None = None, /) -> Any:
    """`op.register_fake`, for an op or its name."""
    register = _resolved(op).register_fake
    return register if func is None else register(func)


def register_autograd(
    op: str | CustomOpDef, backward: _Function, /, *, setup_context: _Function | None = None
) -> None:
    """`op.register_autograd`, for an op or its name."""
    _resolved(op).register_autograd(backward, setup_context=setup_context)


def register_vmap(op: str | CustomOpDef, func: _Function | None = None, /) -> Any:
    """`op.register_vmap`, for an op or its name."""
    return _resolved(op).register_vmap(func)


class _FakeContext:
    def new_dynamic_size(self, *, min: int = 0, max: int | None = None) -> NoReturn:
        """Stands for a size that depends on values. The op then runs as one without a fake."""
        raise DynamicSize("new_dynamic_size: can only be called within a fake")


def get_ctx() -> _FakeContext:
    """What a fake asks for a size that depends on values."""
    return _FakeContext()
