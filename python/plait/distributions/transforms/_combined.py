"""Transforms that are made of others."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.constraints import Constraint
from plait.distributions.transforms._arrays import _split_event
from plait.distributions.transforms._base import Transform
from plait.distributions.utils import _sum_rightmost


def _widened(constraint: Constraint, event_dim: int) -> Constraint:
    """The constraint for events of at least so many dimensions."""
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


def _last_codomain(parts: Sequence[Transform]) -> Constraint:
    """The codomain of a chain, whose events are as large as any part needs."""
    if not parts:
        return constraints.real
    dims = 0
    for part in parts:
        dims = max(dims - part.domain.event_dim, 0) + part.codomain.event_dim
    return _widened(parts[-1].codomain, dims)


class ComposeTransform(Transform):
    """Applies `parts` one after the other."""

    _settings = ("parts",)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) if cache_size else part for part in parts]

    @property
    def domain(self) -> Any:
        return _last_codomain([part.inv for part in reversed(self.parts)])

    @property
    def codomain(self) -> Any:
        return _last_codomain(self.parts)

    @property
    def bijective(self) -> Any:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _make_inverse(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        return ComposeTransform([part.with_cache(cache_size) for part in self.parts], cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return plait.zeros_like(x)
        terms, dims = [], self.domain.event_dim
        for place, part in enumerate(self.parts, 1):
            after = y if place == len(self.parts) else part(x)
            dims -= part.domain.event_dim
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, after), dims))
            x, dims = after, dims + part.codomain.event_dim
        return sum(terms[1:], terms[0])

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parts})"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Joins further dimensions into the events of a transform, so that their Jacobians add up."""

    _settings = ("base_transform", "reinterpreted_batch_ndims")

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.bijective = base_transform.bijective
        self.domain = constraints.independent(base_transform.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(base_transform.codomain, reinterpreted_batch_ndims)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Tensor:
        _split_event(self, x.shape, self.domain.event_dim)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        _split_event(self, y.shape, self.codomain.event_dim)
        return self.base_transform.inv(y)

    def with_cache(self, cache_size: int = 1) -> Transform:
        if cache_size == self._cache_size:
            return self
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        each = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(each, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform}, {self.reinterpreted_batch_ndims})"


class _SideBySide(Transform):
    """Applies each transform to its own piece of a tensor along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(each.bijective for each in self.transforms)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _check_size(self, x: Tensor, size: int) -> None:
        if not -x.dim() <= self.dim < x.dim() or x.size(self.dim) != size:
            raise AssertionError(
                f"{type(self).__name__}: expected size {size} in dimension {self.dim}, but got "
                f"shape {tuple(x.shape)}"
            )

    def _call(self, x: Tensor) -> Tensor:
        return self._join([t(x) for t, x in zip(self.transforms, self._pieces(x), strict=True)])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([t.inv(y) for t, y in zip(self.transforms, self._pieces(y), strict=True)])

    def _jacobians(self, x: Tensor, y: Tensor) -> list[Tensor]:
        triples = zip(self.transforms, self._pieces(x), self._pieces(y), strict=True)
        return [t.log_abs_det_jacobian(x, y) for t, x, y in triples]


class CatTransform(_SideBySide):
    """Applies each of `tseq` to its stretch of `lengths` along `dim`."""

    _settings = ("transforms", "dim", "lengths")

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.cat([each.domain for each in self.transforms], dim, lengths)
        self.codomain = constraints.cat([each.codomain for each in self.transforms], dim, lengths)
        self.lengths: list[int] = self.domain.lengths
        self.length = sum(self.lengths)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        self._check_size(x, self.length)
        return x.split(self.lengths, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return plait.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        pairs = zip(self.transforms, self._jacobians(x, y), strict=True)
        terms = [_sum_rightmost(term, self.event_dim - t.event_dim) for t, term in pairs]
        dim = self.dim % x.dim()
        return plait.cat(terms, dim) if dim < x.dim() - self.event_dim else sum(terms[1:], terms[0])


class StackTransform(_SideBySide):
    """Applies each of `tseq` to its slice along `dim`."""

    _settings = ("transforms", "dim")

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([each.domain for each in self.transforms], dim)
        self.codomain = constraints.stack([each.codomain for each in self.transforms], dim)

    def _pieces(self, x: Tensor) -> Sequence[Tensor]:
        self._check_size(x, len(self.transforms))
        return x.unbind(self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return plait.stack(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(self._jacobians(x, y))
