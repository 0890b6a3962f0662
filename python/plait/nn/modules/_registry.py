"""Where a module keeps its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

T = TypeVar("T")


class Registry(dict[str, T]):
    """A dict whose entries are also plain attributes of its owner.

    Reading `self.weight` then runs no Python code, and code that edits `module._modules` directly
    still changes the attribute. The owner is held weakly, so that a dropped model frees its memory
    without waiting for the cycle collector.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, entries: Mapping[str, T] | None = None) -> None:
        self._owner = weakref.ref(owner)
        if entries:
            self.update(entries)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __setitem__(self, name: str, value: T) -> None:
        dict.__setitem__(self, name, value)
        self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        dict.__delitem__(self, name)
        self._attributes().pop(name, None)

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return dict.pop(self, name, *default)

    def popitem(self) -> tuple[str, T]:
        name, value = dict.popitem(self)
        self._attributes().pop(name, None)
        return name, value

    if not TYPE_CHECKING:
        # Unlike a dict's own, these go through the methods above.
        clear = MutableMapping.clear
        setdefault = MutableMapping.setdefault
        update = MutableMapping.update

        def __ior__(self, other):
            self.update(other)
            return self

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy has no owner.
        return dict, (), None, None, iter(self.items())


class Tree(Protocol):
    """What the private parts of `Module` know of it, so that none of them imports it."""

    _parameters: Registry[Any]
    _buffers: Registry[Any]
    _modules: Registry[Any]


TreeT = TypeVar("TreeT", bound=Tree)


def modules_under(root: TreeT) -> list[TreeT]:
    """What `root.modules()` gives, unless a subclass has overridden that."""
    found: dict[int, TreeT] = {}
    pending: list[TreeT | None] = [root]
    while pending:
        if (module := pending.pop()) is not None and id(module) not in found:
            found[id(module)] = module
            pending += reversed(module._modules.values())
    return list(found.values())
