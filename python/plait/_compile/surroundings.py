"""What a function that is to be traced plainly holds: its modules and tensors, by name."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.nn.modules.module import Module
from plait.utils._pytree import tree_leaves

# How many functions deep their variables are followed.
_MOST_DEPTH = 3


def _held_by(value: Any, name: str, depth: int) -> Iterator[tuple[str, Tensor | Module]]:
    if isinstance(value, Tensor | Module):
        yield name, value
        return
    if depth == _MOST_DEPTH or not callable(value):
        return
    value, held = inspect.unwrap(value), []
    if isinstance(value, functools.partial):
        held = [(name, item) for item in (value.func, *value.args)]
    elif inspect.ismethod(value):
        held = [(name, value.__self__), (name, value.__func__)]
    elif isinstance(value, Module):
        held = [(name, value)]
    elif inspect.isfunction(value):
        variables = inspect.getclosurevars(value)
        held = [*variables.nonlocals.items(), *variables.globals.items()]
    for own_name, item in held:
        yield from _held_by(item, own_name, depth + 1)


def _has_no_values(value: object) -> bool:
    return any(isinstance(x, Tensor) and _C._is_placeholder(x) for x in tree_leaves(value))


class Surroundings:
    """What it misses is traced all the same, but has no name."""

    def __init__(self, function: Callable[..., Any], arguments: list[Any]) -> None:
        roots = [function, *(x for x in arguments if isinstance(x, Module))]
        self._modules: list[Module] = []
        self.tensors: list[tuple[str, Tensor]] = []
        for name, value in (pair for root in roots for pair in _held_by(root, "", 0)):
            if isinstance(value, Tensor):
                self.tensors.append((name, value))
                continue
            self._modules += value.modules()
            self.tensors += [*value.named_parameters(name), *value.named_buffers(name)]

    @contextmanager
    def kept_whole(self) -> Iterator[None]:
        """Undoes each assignment that leaves a module's attribute with a tensor without values."""
        before = [(module, dict(vars(module))) for module in self._modules]
        try:
            yield
        finally:
            for module, attributes in before:
                for name, value in attributes.items():
                    now = vars(module).get(name)
                    if now is not value and _has_no_values(now):
                        setattr(module, name, value)
