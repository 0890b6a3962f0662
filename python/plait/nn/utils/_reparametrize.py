"""Weights that a module recomputes from other parameters before each call."""

from __future__ import annotations

from typing import Any, TypeVar

import plait
from plait import Tensor
from plait.nn import functional as F
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = ["remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)


def slice_lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`, or with None or -1 of the whole."""
    if dim is None or dim == -1:
        return weight.norm()
    others = list(range(weight.dim()))
    del others[dim]
    return weight.norm(2, others, keepdim=True) if others else weight.abs()


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """With one row for each slice along `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


class _ComputedWeight:
    """A hook that sets the attribute `name` from those that add `suffixes` to that name."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str) -> None:
        self.name = name

    def compute(self, module: Module, training: bool) -> Tensor:
        raise NotImplementedError

    def parts(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self.name, self.compute(module, module.training))

    def install(self, module: Module, *parts: Tensor) -> None:
        delattr(module, self.name)
        for suffix, part in zip(self.suffixes, parts, strict=True):
            if isinstance(part, Parameter):
                module.register_parameter(self.name + suffix, part)
            else:
                module.register_buffer(self.name + suffix, part)
        module.register_forward_pre_hook(self)

    @classmethod
    def remove(cls, module: Module, name: str) -> None:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.compute(module, training=False).detach()
                del module._forward_pre_hooks[key]
                for suffix in ("", *cls.suffixes):
                    delattr(module, name + suffix)
                module.register_parameter(name, Parameter(weight))
                return
        raise ValueError(
            f"{cls.__name__.lstrip('_')} of '{name}' not found in {type(module).__name__}"
        )


class _WeightNorm(_ComputedWeight):
    suffixes = ("_g", "_v")

    def __init__(self, name: str, dim: int | None) -> None:
        super().__init__(name)
        self.dim = dim

    def compute(self, module: Module, training: bool) -> Tensor:
        length, direction = self.parts(module)
        return direction * (length / slice_lengths(direction, self.dim))


class _SpectralNorm(_ComputedWeight):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, iterations: int, eps: float, dim: int) -> None:
        super().__init__(name)
        self.n_power_iterations = iterations
        self.eps = eps
        self.dim = dim

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of version 0.1.0 have the shorter name.
        vars(self).update({"n_power_iterations": state.get("iterations")} | state)

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def compute(self, module: Module, training: bool) -> Tensor:
        weight, left, right = self.parts(module)
        matrix = as_matrix(weight, self.dim)
        with plait.no_grad():
            for _ in range(self.n_power_iterations if training else 0):
                right.copy_(self.unit(left @ matrix))
                left.copy_(self.unit(matrix @ right))
        # Copies, since a GAN calls a layer again before its backward pass.
        return weight / (left.clone() @ (matrix @ right.clone()))


def _parameter(op: str, module: Module, name: str) -> Parameter:
    weight = getattr(module, name)
    if not isinstance(weight, Parameter):
        raise RuntimeError(f"{op}: expected '{name}' to be a Parameter that is not yet computed")
    return weight


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learns the length of each slice along `dim` (`weight_g`) apart from its direction.

    With `dim` None or -1, the whole weight has one length.
    """
    weight = _parameter("weight_norm", module, name).data
    hook = _WeightNorm(name, dim)
    hook.install(module, Parameter(slice_lengths(weight, dim)), Parameter(weight))
    hook(module, ())
    return module


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a weight by its largest singular value, whose estimate each training call improves.

    `dim` is that of the outputs: by default 0, or 1 in transposed convolutions.
    """
    weight = _parameter("spectral_norm", module, name)
    if n_power_iterations <= 0:
        raise ValueError(
            f"spectral_norm: expected positive n_power_iterations, but got {n_power_iterations}"
        )
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) else 0
    hook = _SpectralNorm(name, n_power_iterations, eps, dim)
    vectors = [hook.unit(weight.new_empty(size).normal_()) for size in as_matrix(weight, dim).shape]
    hook.install(module, weight, *vectors)
    # Until the first call this aliases the parameter, so that initializers reach it.
    setattr(module, name, weight.data)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Makes the computed weight a plain parameter again."""
    _WeightNorm.remove(module, name)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Makes the computed weight a plain parameter again."""
    _SpectralNorm.remove(module, name)
    return module
