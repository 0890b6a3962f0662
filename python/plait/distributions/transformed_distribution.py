"""The distribution of a function of another's samples."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import plait
from plait._C import Tensor
from plait._size import Size
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.independent import Independent
from plait.distributions.transforms import ComposeTransform, Transform
from plait.distributions.transforms._combined import _widened
from plait.distributions.utils import _sum_rightmost

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """Sends the samples of a distribution through `transforms`, as a normalizing flow does."""

    arg_constraints: Any = {}
    _batched: ClassVar[tuple[str, ...]] = ("base_dist",)
    _unbatched: ClassVar[tuple[str, ...]] = ("transforms",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        parts = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(parts, list) or not all(isinstance(part, Transform) for part in parts):
            raise ValueError(
                f"TransformedDistribution: expected a Transform or a list of them, "
                f"but got {transforms!r}"
            )
        self.transforms = parts
        chain, base = ComposeTransform(parts), base_distribution
        needed, given = chain.domain.event_dim, base._extended_shape()
        if len(given) < needed:
            raise ValueError(
                f"TransformedDistribution: expected a base distribution of at least {needed} "
                f"dimensions, but got shape {tuple(given)}"
            )

        # Each result needs a sample of its own, also where a transform's parameters broadcast.
        shape = chain.forward_shape(given)
        drawn = Size(chain.inverse_shape(shape))
        own = len(base.event_shape)
        if drawn != given:
            base = base.expand(drawn[: len(drawn) - own])
        self.base_dist: Any = Independent(base, needed - own) if needed > own else base
        cut = len(shape) - chain.codomain.event_dim - max(own - needed, 0)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return _widened(self.transforms[-1].codomain, len(self.event_shape))

    @property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    def _forward(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with plait.no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        y, dims = self._checked(value), len(self.event_shape)
        stretch: Tensor | float = 0.0
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            dims -= transform.codomain.event_dim
            stretch = stretch + _sum_rightmost(transform.log_abs_det_jacobian(x, y), dims)
            y, dims = x, dims + transform.domain.event_dim
        each = self.base_dist.log_prob(y)
        return _sum_rightmost(each, dims - len(self.base_dist.event_shape)) - stretch

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """Falling transforms swap the two tails."""
        sign = math.prod(transform.sign for transform in self.transforms)
        if isinstance(sign, Tensor):
            return plait.where(sign < 0, 1 - value, value)
        return 1 - value if sign < 0 else value

    def cdf(self, value: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._monotonize_cdf(value)))
