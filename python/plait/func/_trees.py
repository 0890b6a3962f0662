"""Between users' nested values and the lists of tensors that the transforms take."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from plait._C import Tensor
from plait.utils._pytree import tree_flatten, tree_unflatten

#: In the order of `func::Randomness`.
RANDOMNESS = ("error", "same", "different")


class Tree:
    """A nested value, of which the tensors can be replaced."""

    def __init__(self, value: Any) -> None:
        self.leaves, self.spec = tree_flatten(value)
        self.tensors: list[Tensor] = [x for x in self.leaves if isinstance(x, Tensor)]

    @classmethod
    def of_tensors(cls, op: str, what: str, value: Any) -> "Tree":
        tree = cls(value)
        if not tree.tensors or len(tree.tensors) < len(tree.leaves):
            other = next((x for x in tree.leaves if not isinstance(x, Tensor)), value)
            raise RuntimeError(
                f"{op}: expected {what} to be a Tensor or containers of them, but got {other!r:.60}"
            )
        return tree

    def with_tensors(self, tensors: Iterable[Any]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(x, Tensor) else x for x in self.leaves]
        return tree_unflatten(leaves, self.spec)

    def matching(self, op: str, what: str, value: Any) -> Sequence[Tensor]:
        """The tensors of a value that must be nested as this one is."""
        other = Tree.of_tensors(op, what, value)
        if other.spec != self.spec:
            raise RuntimeError(
                f"{op}: expected {what} with the structure {self.spec}, but got {other.spec}"
            )
        return other.tensors


def randomness_code(op: str, randomness: str) -> int:
    if randomness not in RANDOMNESS:
        raise RuntimeError(
            f"{op}: expected randomness to be 'error', 'same' or 'different', but got "
            f"{randomness!r}"
        )
    return RANDOMNESS.index(randomness)


def check_chunk_size(op: str, size: object) -> None:
    if size is not None and not (isinstance(size, int) and size > 0):
        raise ValueError(f"{op}: expected a positive int as chunk_size, but got {size!r}")


def named_after(op: str, function: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`functools.wraps` without the attributes, which for a module are all that it holds."""
    if not callable(function):
        raise TypeError(f"{op}: expected a function, but got {type(function).__name__}")
    return functools.wraps(function, updated=())
