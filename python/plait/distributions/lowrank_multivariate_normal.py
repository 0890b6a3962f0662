"""The multivariate normal distribution with a covariance of low rank plus a diagonal."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._covariance import (
    _apply,
    _cholesky,
    _gaussian_entropy,
    _gaussian_log_prob,
    _half_log_det,
    _solved,
)
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _standard_normal, lazy_property

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(Distribution):
    """A normal vector with the covariance cov_factor @ cov_factor.mT + diag(cov_diag).

    By Woodbury's identity, densities factorize only a matrix as small as the rank.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True
    _batched = ("loc", "cov_factor", "cov_diag")
    _unbatched = ("_unbroadcasted_cov_factor", "_unbroadcasted_cov_diag", "_capacitance_tril")

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        try:
            batch = plait.broadcast_shapes(
                loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1]
            )
        except RuntimeError:
            batch = None
        if (
            batch is None
            or not event
            or not event == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]
        ):
            raise ValueError(
                "LowRankMultivariateNormal: expected shapes (..., n), (..., n, rank) and (..., n) "
                f"that broadcast, but got {tuple(loc.shape)}, {tuple(cov_factor.shape)} and "
                f"{tuple(cov_diag.shape)}"
            )
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, event, validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        identity = plait.eye(cov_factor.size(-1), dtype=loc.dtype, device=loc.device)
        self._capacitance_tril = _cholesky(identity + self._weighted_factor @ cov_factor)

    @property
    def _weighted_factor(self) -> Tensor:
        """cov_factor.mT @ diag(1 / cov_diag)."""
        return self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)

    @property
    def _precision_factor(self) -> Tensor:
        """The A of the precision diag(1 / cov_diag) - A.mT @ A."""
        return _solved(self._capacitance_tril, self._weighted_factor)

    def _covariance(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._covariance().expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return _cholesky(self._covariance()).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        factor = self._precision_factor
        precision = self._unbroadcasted_cov_diag.reciprocal().diag_embed() - factor.mT @ factor
        return precision.expand(*self._batch_shape, -1, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_cov_factor.square().sum(-1) + self.cov_diag

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, factor = self._extended_shape(sample_shape), self._unbroadcasted_cov_factor
        common = _standard_normal((*shape[:-1], factor.size(-1)), factor.dtype, factor.device)
        own = (
            _standard_normal(shape, factor.dtype, factor.device)
            * self._unbroadcasted_cov_diag.sqrt()
        )
        return own + self.loc + _apply(plait.matmul, factor, common)

    def _log_det_over_two(self) -> Tensor:
        return (
            _half_log_det(self._capacitance_tril) + self._unbroadcasted_cov_diag.log().sum(-1) / 2
        )

    def _squared_distance(self, gaps: Tensor) -> Tensor:
        """Mahalanobis's, for differences from the mean."""
        explained = _apply(plait.matmul, self._precision_factor, gaps).square().sum(-1)
        return (gaps.square() / self._unbroadcasted_cov_diag).sum(-1) - explained

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(self._checked(value) - self.loc)
        return _gaussian_log_prob(self.loc.size(-1), self._log_det_over_two(), distance)

    def entropy(self) -> Tensor:
        return _gaussian_entropy(self.loc.size(-1), self._log_det_over_two()).expand(
            self._batch_shape
        )
