"""The tensors that modules register."""

from __future__ import annotations

import copy
from typing import Any, Self, SupportsIndex

import plait
from plait import Tensor

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that a module registers when it is assigned to one of its attributes.

    It shares the values of `data`, and is a leaf of the graph.
    """

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = plait.empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: expected a Tensor, but got {type(data).__name__}")
        parameter = super().__new__(cls)
        Tensor.__init__(parameter, data)
        parameter.requires_grad_(requires_grad)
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
        arguments = (type(self), self.detach(), self.requires_grad)
        return Parameter.__new__, arguments, vars(self) or None

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A tensor that a module registers as a buffer when it is assigned to one of its attributes.

    It shares the values of `data`, and is part of the state dict if `persistent`.
    """

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        if data is None:
            data = plait.empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"Buffer: expected a Tensor, but got {type(data).__name__}")
        super().__init__(data)
        self.requires_grad_(data.requires_grad)
        self.persistent = persistent
