"""The wrapper that PyTorch programs used before tensors had gradients."""

from typing import Any

from plait._C import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Gives a leaf tensor that shares the values of `data`. Every tensor is an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False) -> Any:
        if not isinstance(data, Tensor):
            raise TypeError(f"Variable: expected a Tensor, but got {type(data).__name__}")
        return data.detach().requires_grad_(requires_grad)
