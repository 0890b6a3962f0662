"""Masks elements or channels of a parameter.

Pruning `weight` turns it into the parameter `weight_orig` and the buffer `weight_mask`, and the
module sets `weight` to their product before each call. An `amount` is a count if it is an integer,
and otherwise a share of what is not pruned yet.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import plait
from plait import Tensor
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]

M = TypeVar("M", bound=Module)


class BasePruningMethod(ABC):
    """A way to choose a mask, and the hook that applies it. Subclasses define `compute_mask`.

    Where a tensor is pruned again, `PRUNING_TYPE` says what that method sees: the remaining
    elements as a vector ("unstructured"), the remaining channels along its `dim` ("structured"), or
    everything ("global").
    """

    PRUNING_TYPE: ClassVar[str]
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with further zeros, chosen by the scores `t`."""

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, self._tensor_name + "_orig")
        mask: Tensor = getattr(module, self._tensor_name + "_mask")
        return original * mask.to(original.dtype)

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prunes `module.<name>` by `cls(*args, **kwargs)`, and returns the hook.

        The scores are by default the tensor's own values. A refused call changes nothing.
        """
        method = cls(*args, **kwargs)
        method._tensor_name = name
        values, mask = _values_and_mask(module, name)
        key, earlier = _hook_of(module, name)
        if earlier is not None:
            parts = earlier if isinstance(earlier, PruningContainer) else [earlier]
            method = PruningContainer(*parts, method)
        with plait.no_grad():
            mask = method.compute_mask(_scores(values, importance_scores), mask)
        if key is None:
            original = module._parameters.pop(name)
            module.register_parameter(name + "_orig", original)
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(name + "_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def prune(
        self,
        t: Tensor,
        default_mask: Tensor | None = None,
        importance_scores: Tensor | None = None,
    ) -> Tensor:
        """A pruned copy of a tensor that belongs to no module."""
        mask = plait.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t.detach(), importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Makes the pruned tensor a plain parameter again. The hook is the caller's to drop."""
        name = self._tensor_name
        original = getattr(module, name + "_orig")
        with plait.no_grad():
            original.copy_(self.apply_mask(module))
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, original)


def _hook_of(module: Module, name: str) -> tuple[int, BasePruningMethod] | tuple[None, None]:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return None, None


def _values_and_mask(module: Module, name: str) -> tuple[Tensor, Tensor]:
    """As they are now: the attribute dates from the module's last call."""
    if (method := _hook_of(module, name)[1]) is not None:
        return method.apply_mask(module).detach(), getattr(module, name + "_mask").clone()
    values = getattr(module, name)
    if not isinstance(values, Parameter) or name not in module._parameters:
        raise TypeError(
            f"prune: expected '{name}' to be a parameter of {module._get_name()}, but got "
            f"{type(values).__name__}"
        )
    return values.detach(), plait.ones_like(values)


def _scores(values: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != values.shape:
        raise AssertionError(
            f"prune: expected importance_scores of shape {list(values.shape)}, but got "
            f"{list(given.shape)}"
        )
    return values if given is None else given


def _checked(amount: float) -> float:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: expected an int or a float as the amount, but got {amount!r}")
    if not (amount >= 0 if isinstance(amount, numbers.Integral) else 0 <= amount <= 1):
        raise ValueError(f"prune: expected a count from 0 or a share in [0, 1], but got {amount}")
    return amount


def _lowest(scores: Tensor, amount: float) -> Tensor:
    """The positions in a vector of scores that are to be pruned."""
    count = int(amount) if isinstance(amount, numbers.Integral) else round(amount * len(scores))
    if count > len(scores):
        raise ValueError(f"prune: expected an amount of at most {len(scores)}, but got {amount}")
    return scores.topk(count, largest=False).indices


def _channel_dim(t: Tensor, dim: int) -> int:
    if t.dim() < 2:
        raise ValueError(
            f"prune: expected at least 2 dimensions for channels, but got shape {list(t.shape)}"
        )
    if not -t.dim() <= dim < t.dim():
        raise IndexError(f"prune: expected a dim in [{-t.dim()}, {t.dim()}), but got {dim}")
    return dim % t.dim()


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Appends a method, which must be for the same tensor as the others."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"prune: expected a BasePruningMethod, but got {type(method).__name__}")
        if hasattr(method, "_tensor_name"):
            if (own := getattr(self, "_tensor_name", method._tensor_name)) != method._tensor_name:
                raise ValueError(
                    f"prune: expected a method for '{own}', but got one for '{method._tensor_name}'"
                )
            self._tensor_name = own
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Has the last method prune what `default_mask` has left."""
        method: Any = self._pruning_methods[-1]
        left: Any
        if method.PRUNING_TYPE == "unstructured":
            left = default_mask != 0
        elif method.PRUNING_TYPE == "structured":
            dim = _channel_dim(t, method.dim)
            left = (*[slice(None)] * dim, (default_mask != 0).movedim(dim, 0).flatten(1).any(1))
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(
                "prune: expected the PRUNING_TYPE 'unstructured', 'structured' or 'global', but "
                f"got {method.PRUNING_TYPE!r}"
            )
        mask = default_mask.clone()
        mask[left] = method.compute_mask(t[left], mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class _Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def _without_lowest(self, scores: Tensor, mask: Tensor) -> Tensor:
        positions = _lowest(scores.flatten(), self.amount)
        return mask.flatten().index_fill(0, positions, 0).view(mask.shape)


class RandomUnstructured(_Unstructured):
    """Prunes elements at random."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return self._without_lowest(plait.randperm(t.numel(), device=t.device), default_mask)


class L1Unstructured(_Unstructured):
    """Prunes the elements of least magnitude."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return self._without_lowest(t.abs(), default_mask)


class RandomStructured(BasePruningMethod):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount = _checked(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        dim = _channel_dim(t, self.dim)
        scores = plait.randperm(t.shape[dim], device=t.device)
        return default_mask.index_fill(dim, _lowest(scores, self.amount), 0)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim` whose norm of order `n` is least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        self.amount = _checked(amount)
        self.n = n
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        dim = _channel_dim(t, self.dim)
        scores = t.norm(self.n, [other for other in range(t.dim()) if other != dim])
        return default_mask.index_fill(dim, _lowest(scores, self.amount), 0)


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(
                f"prune: expected a mask of shape {list(default_mask.shape)}, but got "
                f"{list(self.mask.shape)}"
            )
        return default_mask * self.mask.to(default_mask)


def identity(module: M, name: str) -> M:
    """Gives the parameter a mask of ones, so that a pruned checkpoint can be loaded."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prunes elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Prunes the elements whose values, or scores, have the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prunes slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: M,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> M:
    """Prunes the slices along `dim` whose values, or scores, have the least norm of order `n`."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prunes where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes pairs of a module and a name as one vector, by `pruning_method(**kwargs)`."""
    method = pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(
            f"global_unstructured: expected an unstructured method, but got {type(method).__name__}"
        )
    if not isinstance(importance_scores, Mapping | None):
        raise TypeError(
            "global_unstructured: expected a dict of importance_scores, but got "
            f"{type(importance_scores).__name__}"
        )
    places = [(module, name) for module, name in parameters]
    scores, masks = [], []
    for place in places:
        values, mask = _values_and_mask(*place)
        scores.append(_scores(values, (importance_scores or {}).get(place)).detach().flatten())
        masks.append(mask)
    whole = plait.cat([mask.flatten() for mask in masks])
    whole = PruningContainer(method).compute_mask(plait.cat(scores), whole)
    parts = whole.split([mask.numel() for mask in masks])
    for place, mask, part in zip(places, masks, parts, strict=True):
        custom_from_mask(*place, part.view(mask.shape))


def remove(module: M, name: str) -> M:
    """Makes the pruned tensor a plain parameter again, with its zeros."""
    key, method = _hook_of(module, name)
    if key is None or method is None:
        raise ValueError(f"prune.remove: expected '{name}' of {module._get_name()} to be pruned")
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether anything in the module or below it is pruned."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
