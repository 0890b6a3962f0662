"""The private parts of `utils._pytree`, from which libraries build their own walks."""

from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from plait.compat._additions import at, provide
from plait.compat._lacking import lack
from plait.utils import _pytree

provide("utils._pytree.PyTree utils._pytree.Context", Any)
provide("utils._pytree._register_pytree_node", _pytree.register_pytree_node)
lack("""
    utils._pytree.treespec_dumps utils._pytree.treespec_loads utils._pytree.tree_flatten_with_path
    utils._pytree.tree_map_with_path
""")


@at("utils._pytree.LeafSpec")
def _leaf_spec() -> _pytree.TreeSpec:
    return _pytree.TreeSpec()


@at("utils._pytree._get_node_type")
def _node_type(tree: object) -> Any:
    kind = type(tree)
    return namedtuple if _pytree._rules(kind) is _pytree._NAMED_TUPLE else kind


class _Node(NamedTuple):
    type: Any
    flatten_fn: Callable[..., Any]
    unflatten_fn: Callable[..., Any]


class _Nodes(Mapping[Any, _Node]):
    """A view of the containers that are registered."""

    def __getitem__(self, kind: Any) -> _Node:
        rules = _pytree._NAMED_TUPLE if kind is namedtuple else _pytree._CONTAINERS[kind]
        return _Node(kind, *rules)

    def __iter__(self) -> Iterator[Any]:
        return iter([namedtuple, *_pytree._CONTAINERS])

    def __len__(self) -> int:
        return len(_pytree._CONTAINERS) + 1


provide("utils._pytree.SUPPORTED_NODES", _Nodes())


@at("utils._pytree.MappingKey")
@dataclass(frozen=True)
class _MappingKey:
    key: Any


@at("utils._pytree.SequenceKey")
@dataclass(frozen=True)
class _SequenceKey:
    idx: int


@at("utils._pytree._dict_flatten")
def _flatten(items: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    return list(items.values()), list(items)


@at("utils._pytree._dict_flatten_with_keys")
def _flatten_with_keys(items: Mapping[Any, Any]) -> tuple[list[Any], list[Any]]:
    return [(_MappingKey(key), value) for key, value in items.items()], list(items)


provide("utils._pytree._dict_unflatten", _pytree._CONTAINERS[dict][1])
