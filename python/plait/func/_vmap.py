"""Maps a function of one sample over many."""

from collections.abc import Callable
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.func._trees import Tree, check_chunk_size, named_after, randomness_code
from plait.utils._pytree import _broadcast_to_and_flatten


def _dims_of_tensors(name: str, dims: Any, tree: Tree) -> list[int | None]:
    found = _broadcast_to_and_flatten(dims, tree.spec)
    if found is None:
        raise ValueError(
            f"vmap: expected {name} to be an int or to follow the structure {tree.spec}, but got "
            f"{dims!r}"
        )
    for dim, leaf in zip(found, tree.leaves, strict=True):
        if dim is not None and (not isinstance(dim, int) or isinstance(dim, bool)):
            raise ValueError(f"vmap: expected {name} to hold ints or None, but got {dim!r}")
        if dim is not None and not isinstance(leaf, Tensor):
            raise ValueError(
                f"vmap: expected a Tensor where {name} has {dim}, but got {type(leaf).__name__}; "
                "use None there for what all samples share"
            )
    return [dim for dim, leaf in zip(found, tree.leaves, strict=True) if isinstance(leaf, Tensor)]


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """From a function of one sample, makes one of many. It runs once, and each op for all samples.

    Args:
        func: Takes and returns tensors, or containers of them. Keyword arguments are not mapped.
        in_dims: The dimension along which the samples lie, or None for what they share. One for
            all arguments, or nested as they are.
        out_dims: The same for the results.
        randomness: Whether a random op is an "error", or draws the "same" or "different" numbers
            for each sample.
        chunk_size: The most samples that are computed at once, to save memory.
    """
    code = randomness_code("vmap", randomness)
    check_chunk_size("vmap", chunk_size)

    @named_after("vmap", func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        inputs = Tree(args)
        outputs: list[Tree] = []

        def flat(tensors: list[Tensor]) -> tuple[list[Tensor], list[int | None]]:
            result = Tree(func(*inputs.with_tensors(tensors), **kwargs))
            outputs[:] = [result]
            is_wrapped = result.spec.type is None and type(out_dims) is tuple and len(out_dims) == 1
            dims = _dims_of_tensors("out_dims", out_dims[0] if is_wrapped else out_dims, result)
            return result.tensors, dims

        given = tuple(in_dims) if type(in_dims) is list else in_dims
        dims = _dims_of_tensors("in_dims", given, inputs)
        results = _C._vmap(flat, inputs.tensors, dims, code, chunk_size)
        return outputs[0].with_tensors(results)

    return mapped
