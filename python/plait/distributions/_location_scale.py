"""The part of distributions that shift and stretch a standard one."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.distribution import Distribution
from plait.distributions.utils import _open_uniform, broadcast_all


class _LocationScale(Distribution):
    """Its mode is `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _batched = ("loc", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _standardized(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale

    def _placed(self, standard: Tensor) -> Tensor:
        return self.loc + self.scale * standard

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = _open_uniform(self._extended_shape(sample_shape), self.loc)
        return self.icdf(uniform).to(plait.result_type(self.loc, self.scale))
