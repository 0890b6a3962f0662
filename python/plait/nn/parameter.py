"""The tensors that modules register."""

from __future__ import annotations

import copy
from typing import Any, Self, SupportsIndex

import plait
from plait import Tensor
from plait.overrides._dispatch import no_override

__all__ = ["Buffer", "Parameter"]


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
