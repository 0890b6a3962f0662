"""Takes nested containers apart into their leaves, and puts them together again."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any

__all__ = [
    "TreeSpec",
    "register_pytree_node",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
    "tree_structure",
    "tree_unflatten",
]

MAX_DEPTH = 100

_Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
_Unflatten = Callable[[list[Any], Any], Any]
_IsLeaf = Callable[[Any], bool] | None

_CONTAINERS: dict[type, tuple[_Flatten, _Unflatten]] = {
    tuple: (lambda x: (x, None), lambda items, _: tuple(items)),
    list: (lambda x: (x, None), lambda items, _: items),
    deque: (lambda x: (x, x.maxlen), deque),
    dict: (lambda x: (x.values(), list(x)), lambda items, keys: dict(_pairs(keys, items))),
    OrderedDict: (
        lambda x: (x.values(), list(x)),
        lambda items, keys: OrderedDict(_pairs(keys, items)),
    ),
    defaultdict: (
        lambda x: (x.values(), (x.default_factory, list(x))),
        lambda items, context: defaultdict(context[0], _pairs(context[1], items)),
    ),
}
_NAMED_TUPLE: tuple[_Flatten, _Unflatten] = (lambda x: (x, type(x)), lambda x, kind: kind._make(x))


def _pairs(keys: list[Any], items: list[Any]) -> Iterator[tuple[Any, Any]]:
    return zip(keys, items, strict=True)


def _rules(kind: type) -> tuple[_Flatten, _Unflatten] | None:
    if (rules := _CONTAINERS.get(kind)) is not None:
        return rules
    return _NAMED_TUPLE if issubclass(kind, tuple) and hasattr(kind, "_make") else None


def register_pytree_node(
    cls: type,
    flatten_fn: _Flatten,
    unflatten_fn: _Unflatten,
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: object = None,
    from_dumpable_context: object = None,
    flatten_with_keys_fn: object = None,
) -> None:
    """Makes `cls` a container, by `flatten_fn(x) -> (items, context)` and its inverse.

    The keywords serve only functions that plait lacks, which store specs or give leaves' paths.
    """
    if cls in _CONTAINERS:
        raise ValueError(f"register_pytree_node: {cls.__name__} is registered already")
    _CONTAINERS[cls] = flatten_fn, unflatten_fn


@dataclasses.dataclass(slots=True)
class TreeSpec:
    """All of a tree but its leaves."""

    #: None for a leaf.
    type: Any = None
    context: Any = None
    children_specs: list[TreeSpec] = dataclasses.field(default_factory=list)
    num_leaves: int = dataclasses.field(init=False, default=1, compare=False)

    def __post_init__(self) -> None:
        is_leaf = self.type is None
        self.num_leaves = 1 if is_leaf else sum(child.num_leaves for child in self.children_specs)

    @property
    def num_children(self) -> int:
        """The number of items in the outermost container."""
        return len(self.children_specs)

    def children(self) -> list[TreeSpec]:
        """Their specs."""
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        """The spec of one."""
        return self.children_specs[index]

    def is_leaf(self) -> bool:
        """Whether the tree is no container."""
        return self.type is None

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """`tree_unflatten` with this spec."""
        return tree_unflatten(leaves, self)

    def __str__(self) -> str:
        return repr(tree_unflatten([...] * self.num_leaves, self)).replace("Ellipsis", "*")


_LEAF = TreeSpec()


def _take_apart(tree: Any, leaves: list[Any], depth: int, is_leaf: _IsLeaf) -> TreeSpec:
    if (rules := _rules(type(tree))) is None or (is_leaf is not None and is_leaf(tree)):
        leaves.append(tree)
        return _LEAF
    if depth == MAX_DEPTH:
        raise ValueError(f"expected containers that are nested at most {MAX_DEPTH} deep")
    items, context = rules[0](tree)
    children = [_take_apart(item, leaves, depth + 1, is_leaf) for item in items]
    return TreeSpec(type(tree), context, children)


def _put_together(leaves: Iterator[Any], spec: TreeSpec) -> Any:
    if spec.type is None:
        return next(leaves)
    items = [_put_together(leaves, child) for child in spec.children_specs]
    return _CONTAINERS.get(spec.type, _NAMED_TUPLE)[1](items, spec.context)


def tree_flatten(tree: Any, is_leaf: _IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and the rest. Whatever is no container is a leaf, None too."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, 0, is_leaf)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """The inverse of `tree_flatten`."""
    given = list(leaves)
    if len(given) != treespec.num_leaves:
        raise ValueError(
            f"tree_unflatten: expected {treespec.num_leaves} leaves, but got {len(given)}"
        )
    return _put_together(iter(given), treespec)


def tree_leaves(tree: Any, is_leaf: _IsLeaf = None) -> list[Any]:
    """The leaves in order."""
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _IsLeaf = None) -> Any:
    """The tree of `func`'s results for the leaves of trees with one structure."""
    leaves, spec = tree_flatten(tree, is_leaf)
    columns = [leaves]
    for rest in rests:
        others, other_spec = tree_flatten(rest, is_leaf)
        if other_spec != spec:
            raise ValueError(f"tree_map: expected the structure {spec}, but got {other_spec}")
        columns.append(others)
    return tree_unflatten(map(func, *columns), spec)


def tree_map_only(
    kind: type | tuple[type, ...] | Callable[[Any], bool],
    func: Callable[[Any], Any],
    tree: Any,
    is_leaf: _IsLeaf = None,
) -> Any:
    """`tree_map` for the leaves of a type, or for those that a predicate picks."""

    def picks(leaf: Any) -> bool:
        return isinstance(leaf, kind) if isinstance(kind, type | tuple | UnionType) else kind(leaf)

    return tree_map(lambda x: func(x) if picks(x) else x, tree, is_leaf=is_leaf)


def tree_structure(tree: Any, is_leaf: _IsLeaf = None) -> TreeSpec:
    """All of the tree but its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def _broadcast_to_and_flatten(tree: Any, treespec: TreeSpec) -> list[Any] | None:
    """A value for each leaf of `treespec`, from a tree that may stop early; None if it differs."""
    if (rules := _rules(type(tree))) is None:
        return [tree] * treespec.num_leaves
    found, context = rules[0](tree)
    items = list(found)
    if (type(tree), len(items)) != (treespec.type, len(treespec.children_specs)):
        return None
    if type(tree) is dict and set(context) == set(treespec.context):
        items = [tree[key] for key in treespec.context]
    elif context != treespec.context:
        return None
    values: list[Any] = []
    for item, child in zip(items, treespec.children_specs, strict=True):
        if (part := _broadcast_to_and_flatten(item, child)) is None:
            return None
        values += part
    return values
