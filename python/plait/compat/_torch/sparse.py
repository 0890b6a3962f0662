"""`sparse_coo_tensor(...).to_dense()`, which is how libraries sum values into a table."""

from collections.abc import Sequence
from typing import Any, NoReturn, Self

import plait
from plait import Tensor
from plait.compat._additions import at
from plait.compat._lacking import refuse


class _Entries:
    """It is no tensor, so every op refuses it, and shows this class's name."""

    is_sparse = True

    def __init__(self, indices: Tensor, values: Tensor, shape: plait.Size) -> None:
        self._where, self._what, self.shape = indices, values, shape

    def coalesce(self) -> Self:
        return self

    def to_dense(self) -> Tensor:
        table = self._what.new_zeros(self.shape)
        return table.index_put(tuple(self._where), self._what, accumulate=True)

    def _refuse(self, *_arguments: Any, **_options: Any) -> NoReturn:
        refuse("torch.sparse")

    indices = values = to = t = sum = mm = matmul = __matmul__ = __mul__ = __add__ = _refuse


_Entries.__name__ = "a sparse tensor, which plait lacks but for to_dense()"


@at("sparse_coo_tensor")
def _sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: plait.dtype | None = None,
    device: plait.device | str | None = None,
    check_invariants: bool | None = None,
) -> _Entries:
    what = plait.as_tensor(values, dtype, device)
    where = plait.as_tensor(indices, plait.int64, what.device)
    if where.dim() != 2 or where.shape[1:] != what.shape[:1] or (where < 0).any():
        raise RuntimeError(
            "sparse_coo_tensor: expected a column of non-negative indices for each value, but got "
            f"the shapes {list(where.shape)} and {list(what.shape)}"
        )
    shape = [*(where.amax(1) + 1).tolist(), *what.shape[1:]] if size is None else size
    return _Entries(where, what, plait.Size(shape))
