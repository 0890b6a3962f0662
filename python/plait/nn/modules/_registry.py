"""Where a module keeps its parameters, buffers and children."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Registry(MutableMapping[str, T]):
    """A mapping whose entries are also plain attributes of its owner.

    Reading `self.weight` then runs no Python code, and code that edits `module._modules` directly
    still changes the attribute. The owner is held weakly, so that a dropped model frees its memory
    without waiting for the cycle collector.
    """

    __slots__ = ("_owner", "entries")

    def __init__(self, owner: object, entries: Mapping[str, T] | None = None) -> None:
        self._owner = weakref.ref(owner)
        self.entries: dict[str, T] = {}
        if entries:
            self.update(entries)

    def _attributes(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    def __getitem__(self, name: str) -> T:
        return self.entries[name]

    def __setitem__(self, name: str, value: T) -> None:
        self.entries[name] = self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        del self.entries[name]
        self._attributes().pop(name, None)

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return repr(self.entries)

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy has no owner.
        return dict, (), None, None, iter(self.entries.items())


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
            pending += reversed(module._modules.entries.values())
    return list(found.values())
