"""Takes nested containers apart into their leaves, and puts them together again."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

__all__ = [
    "TreeSpec",
    "register_pytree_node",
    "tree_flatten",
    "tree_leaves",
    "tree_map",
    "tree_unflatten",
]

MAX_DEPTH = 100

_Flatten = Callable[[Any], tuple[Iterable[Any], Any]]
_Unflatten = Callable[[list[Any], Any], Any]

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


def register_pytree_node(cls: type, flatten_fn: _Flatten, unflatten_fn: _Unflatten) -> None:
    """Makes `cls` a container, by `flatten_fn(x) -> (items, context)` and its inverse."""
    if cls in _CONTAINERS:
        raise ValueError(f"register_pytree_node: {cls.__name__} is registered already")
    _CONTAINERS[cls] = flatten_fn, unflatten_fn


class TreeSpec(NamedTuple):
    """All of a tree but its leaves."""

    #: None for a leaf.
    type: Any = None
    context: Any = None
    children_specs: tuple[TreeSpec, ...] = ()
    num_leaves: int = 1

    def __str__(self) -> str:
        return repr(tree_unflatten([...] * self.num_leaves, self)).replace("Ellipsis", "*")


_LEAF = TreeSpec()


def _take_apart(tree: Any, leaves: list[Any], depth: int) -> TreeSpec:
    if (rules := _rules(type(tree))) is None:
        leaves.append(tree)
        return _LEAF
    if depth == MAX_DEPTH:
        raise ValueError(f"expected containers that are nested at most {MAX_DEPTH} deep")
    items, context = rules[0](tree)
    before = len(leaves)
    children = tuple([_take_apart(item, leaves, depth + 1) for item in items])
    return TreeSpec(type(tree), context, children, len(leaves) - before)


def _put_together(leaves: Iterator[Any], spec: TreeSpec) -> Any:
    if spec.type is None:
        return next(leaves)
    items = [_put_together(leaves, child) for child in spec.children_specs]
    return _CONTAINERS.get(spec.type, _NAMED_TUPLE)[1](items, spec.context)


def tree_flatten(tree: Any) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and the rest. Whatever is no container is a leaf, None too."""
    leaves: list[Any] = []
    return leaves, _take_apart(tree, leaves, 0)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """The inverse of `tree_flatten`."""
    given = list(leaves)
    if len(given) != treespec.num_leaves:
        raise ValueError(
            f"tree_unflatten: expected {treespec.num_leaves} leaves, but got {len(given)}"
        )
    return _put_together(iter(given), treespec)


def tree_leaves(tree: Any) -> list[Any]:
    """The leaves in order."""
    return tree_flatten(tree)[0]


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any) -> Any:
    """The tree of `func`'s results for the leaves of trees with one structure."""
    leaves, spec = tree_flatten(tree)
    columns = [leaves]
    for rest in rests:
        others, other_spec = tree_flatten(rest)
        if other_spec != spec:
            raise ValueError(f"tree_map: expected the structure {spec}, but got {other_spec}")
        columns.append(others)
    return tree_unflatten(map(func, *columns), spec)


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
