"""Makes a module's tensor the result of other modules, computed whenever it is read."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, SupportsIndex, TypeVar

import plait
from plait import Tensor
from plait.nn.modules.container import ModuleDict, ModuleList
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter, is_lazy

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "transfer_parametrizations_and_params",
    "type_before_parametrizations",
]

M = TypeVar("M", bound=Module)

_cache: ContextVar[dict[Module, Tensor] | None] = ContextVar("parametrized", default=None)


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Within it, this thread computes each parametrized tensor only once."""
    outer = _cache.get()
    token = _cache.set({} if outer is None else outer)
    try:
        yield
    finally:
        _cache.reset(token)


class ParametrizationList(ModuleList):
    """The functions that give one tensor, in order, and what the first of them takes.

    That is `original`, or `original0`, `original1` and so on if the first `right_inverse` gives
    several tensors.
    """

    def __init__(self, modules: Sequence[Module], original: Tensor, unsafe: bool = False) -> None:
        if not modules:
            raise ValueError("ParametrizationList: expected at least one module, but got none")
        super().__init__(modules)
        self.unsafe = unsafe
        before = original.detach()
        preimage: Any = before
        with plait.no_grad():
            for module in reversed(modules):
                # Without an inverse, the tensor is taken as it is.
                with contextlib.suppress(NotImplementedError):
                    preimage = _inverse(module, preimage)
        self.is_tensor = isinstance(preimage, Tensor)
        parts = _parts_of(preimage)
        self.ntensors = len(parts)
        if self.is_tensor:
            _check_alike("right_inverse", parts[0], before, shape=False)
        for name, part in zip(self._names(), parts, strict=True):
            if isinstance(original, Parameter):
                self.register_parameter(name, Parameter(part, original.requires_grad))
            else:
                self.register_buffer(name, part)
        if not unsafe:
            _check_alike("the parametrization", self(), before)
        if self.is_tensor:
            # The very same object, so that optimizers and ties stay as they are.
            _overwrite(original, parts[0])
            self.original = original

    def _names(self) -> list[str]:
        return ["original"] if self.is_tensor else [f"original{i}" for i in range(self.ntensors)]

    def forward(self) -> Tensor:
        values: Sequence[Tensor] = [getattr(self, name) for name in self._names()]
        for module in self:
            values = [module(*values)]
        return values[0]

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the result is `value`, or near it."""
        preimage: Any = value
        with plait.no_grad():
            for module in reversed(list(self)):
                preimage = _inverse(module, preimage)
        parts = _parts_of(preimage)
        if isinstance(preimage, Tensor) != self.is_tensor or len(parts) != self.ntensors:
            raise ValueError(
                f"parametrize: expected right_inverse to give {', '.join(self._names())} as it did "
                f"at first, but got {type(preimage).__name__} of length {len(parts)}"
            )
        originals = [getattr(self, name) for name in self._names()]
        for original, part in zip(originals, parts, strict=True):
            _check_alike("right_inverse", part, original, shape=False)
        for original, part in zip(originals, parts, strict=True):
            _overwrite(original, part)


def _inverse(module: Module, value: Any) -> Any:
    if not hasattr(module, "right_inverse"):
        raise NotImplementedError(
            f"parametrize: expected a right_inverse to assign with, but {type(module).__name__} "
            "has none"
        )
    return module.right_inverse(value)


def _parts_of(preimage: object) -> list[Tensor]:
    parts: list[Any] = list(preimage) if isinstance(preimage, Sequence) else [preimage]
    if not parts or not all(isinstance(part, Tensor) for part in parts):
        raise ValueError(
            "parametrize: expected right_inverse to give a tensor or a sequence of them, but got "
            f"{preimage!r:.100}"
        )
    return parts


def _check_alike(source: str, result: object, model: Tensor, shape: bool = True) -> None:
    if not isinstance(result, Tensor):
        raise ValueError(
            f"parametrize: expected {source} to give a tensor, but got {type(result).__name__}"
        )
    for name in ("dtype", "shape") if shape else ("dtype", "device"):
        if getattr(result, name) != getattr(model, name):
            raise ValueError(
                f"parametrize: expected {source} to keep the {name} {getattr(model, name)}, but "
                f"got {getattr(result, name)}{'; pass unsafe=True to allow that' if shape else ''}"
            )


def _overwrite(tensor: Tensor, values: Tensor) -> None:
    """In place if the two are alike, so that graphs which saved the old values notice."""
    if (tensor.shape, tensor.dtype, tensor.device) == (values.shape, values.dtype, values.device):
        with plait.no_grad():
            tensor.copy_(values)
    else:
        tensor.grad = None
        tensor.data = values.detach().clone()


def _computed(name: str) -> property:
    def get(module: Module) -> Tensor:
        functions, cache = module.parametrizations[name], _cache.get()
        if cache is None:
            result: Tensor = functions()
            return result
        if functions not in cache:
            cache[functions] = functions()
        return cache[functions]

    def assign(module: Module, value: Tensor) -> None:
        functions = module.parametrizations[name]
        functions.right_inverse(value)
        (_cache.get() or {}).pop(functions, None)

    return property(get, assign)


@functools.cache
def _class_for(base: type[Module], names: tuple[str, ...]) -> type[Module]:
    """A class never changes, since a module's copies share it."""
    if not names:
        return base

    def reduce(module: Module, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _blank, (base, names), module.__getstate__()

    members = {name: _computed(name) for name in names}
    extras = {"__module__": __name__, "__reduce_ex__": reduce, "_plait_unparametrized": base}
    return type(f"Parametrized{base.__name__}", (base,), {**members, **extras})


def _blank(base: type, names: tuple[str, ...]) -> Module:
    """Pickles name this function."""
    return object.__new__(_class_for(base, names))


def _update_class(module: Module) -> None:
    names = tuple(module._modules.get("parametrizations") or ())
    base: type = type_before_parametrizations(module)
    module.__class__ = _class_for(base, names)


def _install(module: Module, name: str, functions: ParametrizationList) -> None:
    if not is_parametrized(module):
        module.add_module("parametrizations", ModuleDict())
    if name in vars(module):
        delattr(module, name)
    module.parametrizations[name] = functions
    _update_class(module)


def register_parametrization(
    module: M, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> M:
    """Makes `module.<tensor_name>` the result of `parametrization` on what it was.

    If that has a method `right_inverse`, the tensor keeps its values where it can, and can be
    assigned to. Unless `unsafe`, a trial checks that the shape and the dtype stay.
    """
    if not isinstance(parametrization, Module):
        raise TypeError(
            f"register_parametrization: expected a Module, but got {type(parametrization).__name__}"
        )
    parametrization.train(module.training)
    if is_parametrized(module, tensor_name):
        functions = module.parametrizations[tensor_name]
        if not unsafe:
            before = functions()
            after = parametrization(before)
            _check_alike("the parametrization", after, before)
            with contextlib.suppress(NotImplementedError), plait.no_grad():
                _check_alike("right_inverse", _inverse(parametrization, after), before)
        functions.append(parametrization)
        functions.unsafe |= unsafe
        return module
    original = module._parameters.get(tensor_name, module._buffers.get(tensor_name))
    if original is None or is_lazy(original):
        raise ValueError(
            f"register_parametrization: expected a parameter or buffer '{tensor_name}' with "
            f"values, but {module._get_name()} has none"
        )
    functions = ParametrizationList([parametrization], original, unsafe)
    if tensor_name in module._non_persistent_buffers_set:
        functions._non_persistent_buffers_set.update(functions._buffers)
    _install(module, tensor_name, functions)
    return module


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether the module has a parametrization, or one of this tensor."""
    found = getattr(module, "parametrizations", None)
    return isinstance(found, ModuleDict) and (
        len(found) > 0 if tensor_name is None else tensor_name in found
    )


def remove_parametrizations(module: M, tensor_name: str, leave_parametrized: bool = True) -> M:
    """Makes the tensor a plain one again, with its present values or else with its original's."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(
            f"remove_parametrizations: expected a parametrization of '{tensor_name}', but "
            f"{module._get_name()} has none"
        )
    functions = module.parametrizations[tensor_name]
    if not functions.is_tensor and not leave_parametrized:
        raise ValueError(
            "remove_parametrizations: expected leave_parametrized=True for a tensor that is made "
            "of several"
        )
    tensor = getattr(functions, functions._names()[0])
    if leave_parametrized:
        with plait.no_grad():
            values = getattr(module, tensor_name)
        if functions.is_tensor:
            _overwrite(tensor, values)
        elif isinstance(tensor, Parameter):
            tensor = Parameter(values, any(x.requires_grad for x in functions._parameters.values()))
        else:
            tensor = values.detach()
    del module.parametrizations[tensor_name]
    if not is_parametrized(module):
        del module.parametrizations
    _update_class(module)
    if isinstance(tensor, Parameter):
        module.register_parameter(tensor_name, tensor)
    else:
        module.register_buffer(tensor_name, tensor, not functions._non_persistent_buffers_set)
    return module


def type_before_parametrizations(module: Module) -> type[Module]:
    """The module's class without any parametrization."""
    kind: type[Module] = vars(module.__class__).get("_plait_unparametrized", module.__class__)
    return kind


def transfer_parametrizations_and_params(
    from_module: Module, to_module: M, tensor_name: str | None = None
) -> M:
    """Has `to_module` share the parametrizations of one tensor or of all, and their originals."""
    if not is_parametrized(from_module):
        return to_module
    for name in list(from_module.parametrizations) if tensor_name is None else [tensor_name]:
        # A shallow copy has registries of its own, with the same entries.
        _install(to_module, name, copy.copy(from_module.parametrizations[name]))
    return to_module
