"""The tensors that modules learn."""

from __future__ import annotations

import copy
from typing import Any, SupportsIndex

import plait
from plait import Tensor

__all__ = ["Parameter"]


class Parameter(Tensor):
    """A tensor that a module registers when it is assigned to one of its attributes.

    It shares the values of `data`, and is a leaf of the graph.
    """

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        if data is None:
            data = plait.empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: expected a Tensor, but got {type(data).__name__}")
        super().__init__(data)
        self.requires_grad_(requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        result = memo[id(self)] = type(self)(self.detach().clone(), self.requires_grad)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (self.detach(), self.requires_grad), vars(self) or None

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"
