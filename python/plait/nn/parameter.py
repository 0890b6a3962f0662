"""The tensors that modules register."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex, TypeGuard

import plait
from plait import Tensor
from plait.overrides._dispatch import no_override

__all__ = [
    "Buffer",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "UninitializedTensorMixin",
    "is_lazy",
]


def _checked(cls: type[Tensor], data: Tensor | None) -> Tensor:
    if data is None:
        return plait.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"{cls.__name__}: expected a Tensor, but got {type(data).__name__}")
    owner = next(kind for kind in type(data).__mro__ if "__torch_function__" in vars(kind))
    if not issubclass(cls, owner) and vars(owner)["__torch_function__"] is not no_override:
        raise NotImplementedError(
            f"{cls.__name__}: would lose the __torch_function__ of {owner.__name__}; pass "
            f"data.as_subclass(Tensor), or give the method to a subclass of {cls.__name__}"
        )
    return data


class Parameter(Tensor):
    """A tensor that a module registers when it is assigned to one of its attributes.

    It shares the values of `data`, and is a leaf of the graph.
    """

    __torch_function__ = no_override

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        parameter: Self = Tensor._make_subclass(cls, _checked(cls, data), requires_grad)
        return parameter

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: as in PyTorch, `__new__` takes the arguments, which subclasses change."""

    # Copies bypass a subclass's constructor, whose arguments are unknown.

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        result = Parameter.__new__(type(self), self.detach().clone(), self.requires_grad)
        memo[id(self)] = result
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        arguments = (type(self), self.detach().as_subclass(Tensor), self.requires_grad)
        return Parameter.__new__, arguments, vars(self) or None

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a module registers as a buffer when it is assigned to one of its attributes.

    It shares the values of `data`, and is part of the state dict if `persistent`.
    """

    __torch_function__ = no_override

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = _checked(cls, data)
        buffer: Self = Tensor._make_subclass(cls, data, data.requires_grad)
        return buffer

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.persistent = persistent


# Only one of a class's bases can be a tensor class.
if TYPE_CHECKING:
    _BesideTensor = Tensor
else:
    _BesideTensor = object


class UninitializedTensorMixin(_BesideTensor):
    """A tensor whose shape is not known yet. It has a dtype and a device, and refuses all ops."""

    cls_to_become: ClassVar[type[Tensor]]

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.__name__
        is_property = name in ("__get__", "__set__")
        if is_property and vars(Tensor)["shape"] is getattr(func, "__self__", None):
            raise RuntimeError(f"an {cls.__name__} has no shape before its layer's first input")
        if not is_property and name not in _NEED_NO_SHAPE:
            raise ValueError(
                f"{name}: expected a tensor with values, but got an uninitialized parameter or "
                "buffer; call its layer on an input first"
            )
        return no_override(func, types, args, kwargs)

    def materialize(
        self,
        shape: Sequence[int],
        device: plait.device | str | None = None,
        dtype: plait.dtype | None = None,
    ) -> None:
        """Becomes an ordinary parameter or buffer of this shape, whose values are yet to be set."""
        self.data = plait.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        rebuild, arguments, attributes = self.__reduce_ex__(0)
        result = memo[id(self)] = rebuild(*arguments)
        vars(result).update(copy.deepcopy(attributes or {}, memo))
        return result

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self) or None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


_NEED_NO_SHAPE = frozenset(
    (
        "__hash__",
        "size",
        "is_floating_point",
        "is_complex",
        "requires_grad_",
        "get_device",
        "to",
        "type",
        "cpu",
        "cuda",
        "opencl",
        "half",
        "bfloat16",
        "float",
        "double",
    )
)


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter of a lazy layer. `materialize` turns this very object into a `Parameter`."""

    cls_to_become = Parameter

    def __new__(
        cls,
        requires_grad: bool = True,
        device: plait.device | str | None = None,
        dtype: plait.dtype | None = None,
    ) -> Self:
        return super().__new__(cls, plait.empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(UninitializedTensorMixin, Buffer):
    """A buffer of a lazy layer. `materialize` turns this very object into a `Buffer`."""

    cls_to_become = Buffer

    def __new__(
        cls,
        requires_grad: bool = False,
        device: plait.device | str | None = None,
        dtype: plait.dtype | None = None,
        persistent: bool = True,
    ) -> Self:
        data = plait.empty(0, device=device, dtype=dtype, requires_grad=requires_grad)
        buffer = super().__new__(cls, data)
        buffer.persistent = persistent
        return buffer

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing, as `__new__` takes the arguments."""


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether this is a parameter or buffer whose shape is not known yet."""
    return isinstance(param, UninitializedTensorMixin)
