"""Tensors that are split over ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Self

from plait import _C
from plait._C import Tensor
from plait.distributed._groups import GroupLike, native
from plait.nn.modules.distributed import SyncBatchNorm
from plait.nn.modules.module import Module
from plait.utils._pytree import tree_leaves

__all__ = ["Mesh", "SpatialParallel", "is_split", "split_like"]


def is_split(tensor: Tensor) -> bool:
    """Whether the tensor's values are spread over ranks. Its shape is that of the whole."""
    return _C._is_split(tensor)


@contextmanager
def split_like(*tensors: Tensor) -> Iterator[None]:
    """Within it, large tensors that are made from a shape are split, and not whole on each rank.

    That covers `zeros`, `randn`, coordinate grids and the like, if they have the split sizes of one
    of `tensors` or of a later split result. `SpatialParallel` does this for a model's inputs.
    Without arguments, it keeps such tensors whole.
    """
    with closing(_C._SplitLike(tensors)):
        yield


class Mesh:
    """The ranks of a group as a grid, in row-major order. Every rank must make it.

    Ops on its split tensors give what they would give on the whole ones, and every rank must run
    the same ops. Results with nothing left to split, such as a loss, are ordinary tensors.

    Args:
        data: The ranks that share a tensor's first dimension.
        spatial: Those that share each of its last dimensions.
    """

    def __init__(self, data: int = 1, spatial: Sequence[int] = (), group: GroupLike = None) -> None:
        self._native = _C._Mesh(data, spatial, native("Mesh", group))

    @property
    def shape(self) -> tuple[int, ...]:
        """`data`, and then `spatial`."""
        return tuple(self._native.shape())

    @property
    def coordinates(self) -> tuple[int, ...]:
        """This rank's place on each axis."""
        return tuple(self._native.coordinates())

    def slices(self, shape: Sequence[int]) -> tuple[slice, ...]:
        """The index of the tile that `split` gives this rank from a tensor of that shape."""
        return tuple(slice(*bounds) for bounds in self._native.bounds(shape))

    def split(self, x: Tensor) -> Tensor:
        """Keeps a copy of this rank's tile of a tensor that every rank has. They compare it."""
        return self._native.split(x)

    def wrap(self, tile: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """Joins the ranks' tiles, of any sizes that fit together.

        It shares their memory, unless that has gaps. With the whole `shape`, the tiles must be
        those of `slices`, and nothing is sent.
        """
        return self._native.wrap(tile, shape)

    def gather(self, y: Tensor) -> Tensor:
        """The whole tensor, on every rank."""
        return self._native.gather(y)

    def tile(self, y: Tensor) -> Tensor:
        """This rank's part, as an ordinary tensor. Ranks have the same where nothing is split.

        It shares the memory, unless `y` is a view whose elements have to travel. After ops that
        reshape or transpose, it may be a part along other dimensions than those of `slices`.
        """
        return self._native.tile(y)

    def share(self, weight: Tensor, y: Tensor) -> Tensor:
        """`weight` for use on `tile(y)`: its gradient is summed over the tiles.

        Without this, an op on a tile refuses a weight that requires a gradient. What is computed
        from the result counts once for each tile, so add a penalty to the loss without sharing it.
        """
        return self._native.share(weight, y)

    def __repr__(self) -> str:
        return f"Mesh(data={self.shape[0]}, spatial={self.shape[1:]})"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> Any:
        raise TypeError(
            "Mesh: cannot be pickled; save a state_dict, and make a new mesh to load it"
        )


class SpatialParallel(Module):
    """Runs an unchanged model on split tensors. After `backward`, every rank has whole gradients.

    It gives every rank the parameters, buffers and random state of the first.
    """

    def __init__(self, module: Module, mesh: Mesh) -> None:
        super().__init__()
        if not isinstance(module, Module) or not isinstance(mesh, Mesh):
            raise TypeError(
                f"SpatialParallel: expected a module and a mesh, but got a {type(module).__name__} "
                f"and a {type(mesh).__name__}"
            )
        if any(isinstance(layer, SyncBatchNorm) for layer in module.modules()):
            raise ValueError(
                "SpatialParallel: expected plain BatchNorm layers, which see the whole batch of a "
                "split tensor, but got a SyncBatchNorm"
            )
        self.module = module
        self.mesh = mesh
        mesh._native.replicate([*module.parameters(), *module.buffers()])

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        mark = _C._random_mark()
        with split_like(*(x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor))):
            result = self.module(*args, **kwargs)
        # A grid that the model has made and kept belongs in its checkpoints.
        for layer in self.module.modules():
            for name in sorted(layer._buffers.keys() - layer._non_persistent_buffers_set):
                buffer = layer._buffers[name]
                if buffer is not None and _C._is_split_incidentally(buffer):
                    layer._buffers[name] = self.mesh.gather(buffer)
        # Dropout after global pooling sees an ordinary tensor, and would differ unnoticed.
        _C._agree_on_draws_since(self.mesh._native, mark)
        return result
