"""The Wishart distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import plait
from plait import _C
from plait._C import Tensor
from plait._size import Size
from plait.distributions import constraints
from plait.distributions._covariance import (
    _MATRIX_CONSTRAINTS,
    _cholesky,
    _half_log_det,
    _solved,
    _WithCovariance,
)
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.utils import _standard_normal

__all__ = ["Wishart"]


class Wishart(_WithCovariance, ExponentialFamily):
    """The sum of `df` outer products of normal vectors with the given covariance."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0
    _batched = ("df", *_MATRIX_CONSTRAINTS)

    def __init__(
        self,
        df: Tensor | float,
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
        df = df.to(matrix.dtype) if isinstance(df, Tensor) else matrix.new_full((), df)
        batch = plait.broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix)
        super().__init__(batch, matrix.shape[-2:], validate_args)
        setattr(self, name, self._for_each(matrix))
        self._factorize(name, matrix)

    @property
    def _size(self) -> int:
        return self._event_shape[-1]

    @property
    def arg_constraints(self) -> Any:
        return {**_MATRIX_CONSTRAINTS, "df": constraints.greater_than(self._size - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._size - 1
        return plait.where(excess > 0, excess, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        covariance = self.covariance_matrix
        diagonal = covariance.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (covariance.square() + products)

    def _draw(self, shape: Size) -> Tensor:
        """By Bartlett's decomposition."""
        df = self.df.unsqueeze(-1) - plait.arange(self._size, device=self.df.device)
        lengths = (2 * _C._standard_gamma((df / 2).expand(shape[:-1]))).sqrt()
        triangle = _standard_normal(shape, df.dtype, df.device).tril(-1) + lengths.diag_embed()
        factor = self._unbroadcasted_scale_tril @ triangle
        return factor @ factor.mT

    def rsample(
        self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None
    ) -> Tensor:
        """Samples that round to singular matrices are drawn again, by default up to 10 times."""
        shape = self._extended_shape(sample_shape)
        sample = self._draw(shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            is_sound = self.support.check(sample)
            if is_sound.is_meta or is_sound.all():
                break
            sample = plait.where(is_sound[..., None, None], sample, self._draw(shape))
        return sample

    def _log_constant(self) -> Tensor:
        scale = _half_log_det(self._unbroadcasted_scale_tril) + self._size * math.log(2) / 2
        return self.df * scale + plait.mvlgamma(self.df / 2, self._size)

    def log_prob(self, value: Tensor) -> Tensor:
        root = _cholesky(self._checked(value))
        trace = _solved(self._unbroadcasted_scale_tril, root).square().sum((-2, -1))
        return (self.df - self._size - 1) * _half_log_det(root) - trace / 2 - self._log_constant()

    def entropy(self) -> Tensor:
        halves = (self.df.unsqueeze(-1) - plait.arange(self._size, device=self.df.device)) / 2
        mean_log_det = (halves.digamma() + math.log(2)).sum(-1) + 2 * _half_log_det(
            self._unbroadcasted_scale_tril
        )
        return (
            self._log_constant()
            - ((self.df - self._size - 1) * mean_log_det - self.df * self._size) / 2
        )

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.precision_matrix / -2, (self.df - self._size - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, half_df = natural_params[0], natural_params[1] + (self._size + 1) / 2
        return plait.mvlgamma(half_df, self._size) - 2 * half_df * _half_log_det(_cholesky(-matrix))
