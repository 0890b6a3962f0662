"""The parts of distributions that have a covariance matrix."""

from __future__ import annotations

import math
from collections.abc import Callable

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import lazy_property


def _half_log_det(factor: Tensor) -> Tensor:
    """Of the matrices with these Cholesky factors."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


def _solved(factor: Tensor, columns: Tensor) -> Tensor:
    solution: Tensor = plait.linalg.solve_triangular(factor, columns, upper=False)
    return solution


def _cholesky(matrix: Tensor) -> Tensor:
    factor: Tensor = plait.linalg.cholesky(matrix)
    return factor


def _apply(
    function: Callable[[Tensor, Tensor], Tensor], matrices: Tensor, vectors: Tensor
) -> Tensor:
    """`function(matrices, columns)` on broadcast vectors.

    All the vectors that share a matrix become its columns, so no matrix is repeated.
    """
    batch = plait.broadcast_shapes(matrices.shape[:-2], vectors.shape[:-1])
    sizes = (1,) * (len(batch) + 2 - matrices.dim()) + tuple(matrices.shape[:-2])
    shared = [d for d, size in enumerate(sizes) if size == 1]
    own = [size for size in sizes if size != 1]
    last = list(range(len(own) + 1, len(batch) + 1))
    columns = vectors.expand(*batch, -1).movedim(shared, last)
    counts = [batch[d] for d in shared]
    result = function(
        matrices.reshape(*own, *matrices.shape[-2:]),
        columns.reshape(*own, vectors.size(-1), math.prod(counts)),
    )
    return result.reshape(*result.shape[:-1], *counts).movedim(last, shared)


def _gaussian_entropy(size: int, half_log_det: Tensor) -> Tensor:
    return half_log_det + size * math.log(2 * math.pi * math.e) / 2


def _gaussian_log_prob(size: int, half_log_det: Tensor, squared_distance: Tensor) -> Tensor:
    return -squared_distance / 2 - (half_log_det + size * math.log(2 * math.pi) / 2)


class _WithCovariance(Distribution):
    """Takes one of three forms of a covariance, and computes the others from its Cholesky factor.

    That factor keeps the batch shape that it was given in, so a shared one is used once.
    """

    _unbatched = ("_unbroadcasted_scale_tril",)

    def _given(self, **forms: Tensor | None) -> tuple[str, Tensor]:
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                f"{type(self).__name__}: expected exactly one of {', '.join(forms)}, "
                f"but got {len(given)}"
            )
        name, matrix = given[0]
        if matrix.dim() < 2 or matrix.size(-1) != matrix.size(-2):
            raise ValueError(
                f"{type(self).__name__}: expected square matrices as {name}, "
                f"but got shape {tuple(matrix.shape)}"
            )
        return name, matrix

    def _factorize(self, name: str, matrix: Tensor) -> None:
        if name == "covariance_matrix":
            matrix = _cholesky(matrix)
        elif name == "precision_matrix":
            # Reversing rows and columns gives P = U U^T with an upper U, and so the factor U^-T.
            upper = _cholesky(matrix.flip(-2, -1)).flip(-2, -1)
            matrix = _solved(
                upper.mT, plait.eye(matrix.size(-1), dtype=matrix.dtype, device=matrix.device)
            )
        self._unbroadcasted_scale_tril = matrix

    def _for_each(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_each(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_each(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return self._for_each(plait.cholesky_inverse(self._unbroadcasted_scale_tril))


_MATRIX_CONSTRAINTS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}
