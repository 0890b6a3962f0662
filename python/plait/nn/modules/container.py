"""Modules that hold other modules, or parameters."""

from __future__ import annotations

import itertools
import operator
from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar, cast, overload

from plait import Tensor
from plait.nn.modules.module import Module, _child_reprs
from plait.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

S = TypeVar("S", bound="_ModuleSequence")
L = TypeVar("L", bound="ModuleList")


def _position(container: Module, index: int, length: int) -> int:
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(
            f"{type(container).__name__}: index {index} is out of range for length {length}"
        )
    return index % length


def _entries(container: Module) -> dict[str, Module]:
    return cast("dict[str, Module]", container._modules)


def _name_at(container: _ModuleSequence, index: int) -> str:
    position = _position(container, index, len(container))
    return next(itertools.islice(container._modules, position, None))


def _renumber(container: _ModuleSequence, modules: list[Module]) -> None:
    container._modules.clear()
    container._modules.update({str(number): module for number, module in enumerate(modules)})


def _add_at_end(container: _ModuleSequence, modules: Iterable[Module]) -> None:
    """Of the methods that a subclass may override, it calls only `add_module`, as PyTorch does."""
    for module in list(modules):
        # A slice keeps its parent's names, so the next number may be taken.
        names = map(str, itertools.count(len(container._modules)))
        container.add_module(next(name for name in names if name not in container._modules), module)


def _slice(container: _ModuleSequence, index: slice) -> Module:
    kind: Callable[..., Module] = type(container)
    if isinstance(container, Sequential):
        return kind(OrderedDict(list(zip(container._modules, container, strict=True))[index]))
    return kind(list(container)[index])


class _ModuleSequence(Module):
    """The list methods, over the children in their order."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(cast("dict[str, Module]", self._modules).values())

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self: S, index: slice) -> S: ...
    def __getitem__(self, index: int | slice) -> Module | None:
        if isinstance(index, slice):
            return _slice(self, index)
        return self._modules[_name_at(self, index)]

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, _name_at(self, index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(_entries(self).values())
        del modules[index]
        _renumber(self, modules)

    def append(self: S, module: Module) -> S:
        """Adds a module at the end."""
        _add_at_end(self, [module])
        return self

    def insert(self: S, index: int, module: Module) -> S:
        """Adds a module before `index`, and renumbers the children."""
        if not isinstance(module, Module):
            raise TypeError(f"insert: expected a Module, but got {type(module).__name__}")
        modules = list(_entries(self).values())
        modules.insert(index if index == len(self) else _position(self, index, len(self)), module)
        _renumber(self, modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Removes and returns a module, and renumbers the children."""
        module = self[key]
        del self[key]
        return module


class Sequential(_ModuleSequence):
    """Feeds each module's result to the next. It takes the modules, or an OrderedDict of them."""

    def __init__(self, *args: Module | OrderedDict[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], OrderedDict):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            _add_at_end(self, cast("tuple[Module, ...]", args))

    def __iadd__(self: S, modules: Iterable[Module]) -> S:
        _add_at_end(self, modules)
        return self

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Sequential: expected a Sequential to add, but got {type(other)}")
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        if operator.index(count) <= 0:
            raise ValueError(f"Sequential: expected a positive factor, but got {count}")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def extend(self: S, modules: Iterable[Module]) -> S:
        """Adds modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __iadd__(self: L, modules: Iterable[Module]) -> L:
        return self.extend(modules)

    def extend(self: S, modules: Iterable[Module]) -> S:
        """Adds modules at the end."""
        _add_at_end(self, modules)
        return self


@_child_reprs.register
def _runs_of_children(modules: ModuleList) -> list[tuple[str, str]]:
    lines = []
    for text, run in itertools.groupby(
        _child_reprs.dispatch(Module)(modules), operator.itemgetter(1)
    ):
        names = [name for name, _ in run]
        if len(names) == 1:
            lines.append((names[0], text))
        else:
            lines.append((f"{names[0]}-{names[-1]}", f"{len(names)} x {text}"))
    return lines


class ModuleDict(Module):
    """A dict whose modules are registered as children."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Module:
        return _entries(self)[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: str) -> bool:
        return key in self._modules

    def clear(self) -> None:
        """Removes every module."""
        self._modules.clear()

    def pop(self, key: str) -> Module:
        """Removes and returns a module."""
        module = self[key]
        del self[key]
        return module

    def keys(self) -> KeysView[str]:
        """The names."""
        return _entries(self).keys()

    def values(self) -> ValuesView[Module]:
        """The modules."""
        return _entries(self).values()

    def items(self) -> ItemsView[str, Module]:
        """The names with their modules."""
        return _entries(self).items()

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Adds or replaces modules, from a mapping or from pairs."""
        for key, module in dict(modules).items():
            self[key] = module


class ParameterList(Module):
    """A list whose tensors are registered as parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(self, index, len(self))))

    def __setitem__(self, index: int, value: Any) -> None:
        _put(self, _position(self, index, len(self)), value)

    def __iadd__(self, values: Iterable[Any]) -> ParameterList:
        return self.extend(values)

    def append(self, value: Any) -> ParameterList:
        """Adds a value at the end."""
        _put(self, self._size, value)
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> ParameterList:
        """Adds values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList: expected an iterable of tensors, but got one tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return "\n".join(f"  ({index}): {_summary(value)}" for index, value in enumerate(self))


def _put(container: ParameterList, index: int, value: Any) -> None:
    if isinstance(value, Tensor) and not isinstance(value, Parameter):
        value = Parameter(value)
    setattr(container, str(index), value)


class ParameterDict(Module):
    """A dict whose tensors are registered as parameters. As in PyTorch, a plain dict is sorted."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise TypeError(
                f"ParameterDict: expected a string as a key, but got {type(key).__name__}"
            )
        if key not in self._keys and hasattr(self, key):
            raise KeyError(f"attribute '{key}' already exists")
        if isinstance(value, Tensor) and not isinstance(value, Parameter):
            value = Parameter(value)
        setattr(self, key, value)
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __or__(self, other: Any) -> ParameterDict:
        return self.copy().__ior__(other)

    def __ior__(self, other: Any) -> ParameterDict:
        self.update(other)
        return self

    def keys(self) -> KeysView[str]:
        """The names."""
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        """The values."""
        return (self[key] for key in self._keys)

    def items(self) -> Iterator[tuple[str, Any]]:
        """The names with their values."""
        return ((key, self[key]) for key in self._keys)

    def get(self, key: str, default: Any = None) -> Any:
        """The value under `key`, or else `default`."""
        return self[key] if key in self._keys else default

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value under `key`, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: str) -> Any:
        """Removes and returns a value."""
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[str, Any]:
        """Removes and returns the last name with its value."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self))
        value = self[key]
        del self[key]
        return key, value

    def clear(self) -> None:
        """Removes every value."""
        for key in list(self):
            del self[key]

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(self)

    def update(self, parameters: Any) -> None:
        """Adds or replaces values, from a mapping or from pairs."""
        if isinstance(parameters, OrderedDict | ParameterDict):
            parameters = list(parameters.items())
        elif isinstance(parameters, Mapping):
            parameters = sorted(parameters.items(), key=operator.itemgetter(0))
        for key, value in parameters:
            self[key] = value

    def extra_repr(self) -> str:
        return "\n".join(f"  ({key}): {_summary(value)}" for key, value in self.items())


def _summary(value: object) -> str:
    if not isinstance(value, Tensor):
        return f"Object of type: {type(value).__name__}"
    return f"Parameter containing: [{value.dtype} of size {'x'.join(map(str, value.shape))}]"
