"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._covariance import (
    _MATRIX_CONSTRAINTS,
    _apply,
    _gaussian_entropy,
    _gaussian_log_prob,
    _half_log_det,
    _solved,
    _WithCovariance,
)
from plait.distributions.utils import _standard_normal

__all__ = ["MultivariateNormal"]


class MultivariateNormal(_WithCovariance):
    """A normal vector with mean `loc`. Its covariance is given in one of three forms.

    `scale_tril`, the lower Cholesky factor, is the cheapest, since the others are turned into it.
    """

    arg_constraints = {"loc": constraints.real_vector, **_MATRIX_CONSTRAINTS}
    support = constraints.real_vector
    has_rsample = True
    _batched = ("loc", *_MATRIX_CONSTRAINTS)

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given(
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        if loc.dim() < 1 or loc.size(-1) not in (1, matrix.size(-1)):
            raise ValueError(
                f"MultivariateNormal: expected a loc of shape (..., {matrix.size(-1)}), "
                f"but got {tuple(loc.shape)}"
            )
        batch = plait.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, matrix.size(-1))
        # A shared matrix is validated before it is repeated.
        setattr(self, name, matrix)
        super().__init__(batch, matrix.shape[-1:], validate_args)
        setattr(self, name, self._for_each(matrix))
        self._factorize(name, matrix)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = _standard_normal(
            self._extended_shape(sample_shape), self.loc.dtype, self.loc.device
        )
        return (self.loc + _apply(plait.matmul, self._unbroadcasted_scale_tril, noise)).contiguous()

    def _log_det_over_two(self) -> Tensor:
        return _half_log_det(self._unbroadcasted_scale_tril)

    def _squared_distance(self, gaps: Tensor) -> Tensor:
        """Mahalanobis's, for differences from the mean."""
        factor = self._unbroadcasted_scale_tril
        factor = factor.to(plait.promote_types(factor.dtype, gaps.dtype))
        return _apply(_solved, factor, gaps.to(factor.dtype)).square().sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return _gaussian_log_prob(self.loc.size(-1), self._log_det_over_two(), distance)

    def entropy(self) -> Tensor:
        return _gaussian_entropy(self.loc.size(-1), self._log_det_over_two()).expand(
            self._batch_shape
        )
