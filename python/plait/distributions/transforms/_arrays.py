"""Transforms of whole vectors and matrices."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait._size import Size
from plait.distributions import constraints
from plait.distributions.transforms._base import Transform
from plait.distributions.transforms._elementwise import _log_tanh_slope
from plait.distributions.utils import _matrix_size, tril_matrix_to_vec, vec_to_tril_matrix
from plait.nn import functional as F


def _split_event(transform: Transform, shape: Sequence[int], dims: int) -> tuple[Size, Size]:
    """The batch shape and the event shape."""
    if len(shape) < dims:
        raise ValueError(
            f"{type(transform).__name__}: expected at least {dims} dimensions, "
            f"but got shape {tuple(shape)}"
        )
    return Size(shape[: len(shape) - dims]), Size(shape[len(shape) - dims :])


def _sums_before(x: Tensor) -> Tensor:
    """The sums of the first 0 to n elements along the last dimension."""
    return F.pad(x.cumsum(-1), (1, 0))


def _sums_from(x: Tensor) -> Tensor:
    """The sums from each element to the end of the last dimension."""
    return x.flip(-1).cumsum(-1).flip(-1)


class SoftmaxTransform(Transform):
    """y = softmax(x). It is not bijective, but suits optimization one coordinate at a time."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    _settings = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        _split_event(self, shape, 1)
        return shape

    inverse_shape = forward_shape


class StickBreakingTransform(Transform):
    """From n numbers to n + 1 shares of 1. Each says how much of the rest the next share takes."""

    bijective = True
    domain = constraints.real_vector
    codomain = constraints.simplex
    _settings = ()

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """With these, zeros give equal shares."""
        return plait.arange(x.size(-1), 0, -1, dtype=x.dtype, device=x.device).log()

    def _log_shares(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logarithms of all shares, and of the fraction that each break leaves."""
        odds = x - self._offsets(x)
        left = F.logsigmoid(-odds)
        return F.pad(F.logsigmoid(odds), (0, 1)) + _sums_before(left), left

    def _call(self, x: Tensor) -> Tensor:
        return self._log_shares(x)[0].exp().clamp_min(plait.finfo(x.dtype).tiny)

    def _inverse(self, y: Tensor) -> Tensor:
        rest = _sums_from(y[..., 1:]).clamp_min(plait.finfo(y.dtype).tiny)
        return y[..., :-1].log() - rest.log() + self._offsets(rest)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        shares, left = self._log_shares(x)
        return (shares[..., :-1] + left).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (size,) = _split_event(self, shape, 1)
        return Size((*batch, size + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (size,) = _split_event(self, shape, 1)
        return Size((*batch, size - 1))


class CorrCholeskyTransform(Transform):
    """From d (d - 1) / 2 numbers to the Cholesky factor of a correlation matrix of size d.

    The tanh of each says how much of its row's remaining length an entry takes.
    """

    bijective = True
    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    _settings = ()

    @staticmethod
    def _log_lengths(x: Tensor) -> Tensor:
        """Of what is left of its row before each entry."""
        return _sums_before(vec_to_tril_matrix(_log_tanh_slope(x), -1))[..., :-1] / 2

    def _call(self, x: Tensor) -> Tensor:
        shares = vec_to_tril_matrix(x.tanh(), -1)
        identity = plait.eye(shares.size(-1), dtype=x.dtype, device=x.device)
        return (shares + identity) * self._log_lengths(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        after = tril_matrix_to_vec(_sums_from(y.square()).roll(-1, -1), -1)
        return (tril_matrix_to_vec(y, -1) * after.rsqrt()).asinh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(self._log_lengths(x), -1) + _log_tanh_slope(x)).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (entries,) = _split_event(self, shape, 1)
        size = _matrix_size(entries, -1)
        return Size((*batch, size, size))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        batch, (rows, columns) = _split_event(self, shape, 2)
        if rows != columns:
            raise ValueError(
                f"CorrCholeskyTransform: expected square matrices, but got shape {tuple(shape)}"
            )
        return Size((*batch, rows * (rows - 1) // 2))


class LowerCholeskyTransform(Transform):
    """From matrices to lower triangles, with the exponential of the diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky
    _settings = ()

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(Transform):
    """From matrices to L @ L.mT, where L is what `LowerCholeskyTransform` gives."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.positive_definite
    _settings = ()

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(plait.linalg.cholesky(y))


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective = True
    _settings = ("in_shape", "out_shape")

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(
                "ReshapeTransform: expected shapes with equally many elements, but got "
                f"{tuple(in_shape)} and {tuple(out_shape)}"
            )
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def _swap(self, shape: Sequence[int], old: Size, new: Size) -> Size:
        batch, event = _split_event(self, shape, len(old))
        if event != old:
            raise ValueError(
                f"ReshapeTransform: expected a shape that ends in {tuple(old)}, "
                f"but got {tuple(shape)}"
            )
        return batch + new

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._swap(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._swap(shape, self.out_shape, self.in_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._swap(x.shape, self.in_shape, Size()))
