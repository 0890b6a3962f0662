"""The distribution of correlation matrices of Lewandowski, Kurowicka and Joe (2009)."""

from __future__ import annotations

import math
from collections.abc import Sequence

import plait
from plait import _C
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _standard_normal, broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix of size `dim`.

    The matrix's density goes as det^(concentration - 1). Each row of the factor is an independent
    unit vector, whose diagonal entry squared is a beta value.
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched = ("concentration",)
    _unbatched = ("dim",)

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: expected a dim of at least 2, but got {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _row_shapes(self) -> tuple[Tensor, Tensor]:
        """The two parameters of each row's beta value."""
        eta = self.concentration
        halves = plait.arange(self.dim, dtype=eta.dtype, device=eta.device) / 2
        return eta.unsqueeze(-1) + halves.flip(0), halves

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, diagonal = self._extended_shape(sample_shape), self._row_shapes()[0].detach()
        lengths = (2 * _C._standard_gamma(diagonal.expand(shape[:-1]))).sqrt()
        rows = (
            _standard_normal(shape, lengths.dtype, lengths.device).tril(-1) + lengths.diag_embed()
        )
        return rows / plait.linalg.vector_norm(rows, dim=-1, keepdim=True)

    def log_prob(self, value: Tensor) -> Tensor:
        diagonal, rest = self._row_shapes()
        volumes = rest * math.log(math.pi) + diagonal.lgamma() - (diagonal + rest).lgamma()
        logs = self._checked(value).diagonal(0, -2, -1).log()
        return (2 * (diagonal - 1) * logs - volumes)[..., 1:].sum(-1)
