"""Transforms from unconstrained numbers to the set of a constraint.

`biject_to(constraint)` is bijective and has a Jacobian, as Hamiltonian Monte Carlo needs.
`transform_to(constraint)` may have spare parameters, and is often better for optimization.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.constraints import Constraint
from plait.distributions.transforms import (
    AffineTransform,
    CatTransform,
    ComposeTransform,
    CorrCholeskyTransform,
    ExpTransform,
    IndependentTransform,
    LowerCholeskyTransform,
    PositiveDefiniteTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    Transform,
    identity_transform,
)

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Gives a transform for each class of constraints that has been registered."""

    def __init__(self) -> None:
        self._registry: dict[type, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """Has `factory(instance)` serve a constraint's class. Without it, this is a decorator."""
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise TypeError(f"register: expected a constraint or its class, but got {constraint!r}")
        if factory is None:
            return functools.partial(self.register, kind)
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _beyond(bound: Tensor | float, direction: int) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(bound, direction)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _registry(own: dict[Any, _Factory]) -> ConstraintRegistry:
    to = ConstraintRegistry()
    shared: dict[Any, _Factory] = {
        constraints.real: lambda c: identity_transform,
        constraints.greater_than: lambda c: _beyond(c.lower_bound, 1),
        constraints.greater_than_eq: lambda c: _beyond(c.lower_bound, 1),
        constraints.less_than: lambda c: _beyond(c.upper_bound, -1),
        constraints.interval: _between,
        constraints.half_open_interval: _between,
        constraints.corr_cholesky: lambda c: CorrCholeskyTransform(),
        constraints.independent: lambda c: IndependentTransform(
            to(c.base_constraint), c.reinterpreted_batch_ndims
        ),
        constraints.cat: lambda c: CatTransform([to(each) for each in c.cseq], c.dim, c.lengths),
        constraints.stack: lambda c: StackTransform([to(each) for each in c.cseq], c.dim),
    }
    for constraint, factory in (shared | own).items():
        to.register(constraint, factory)
    return to


biject_to = _registry({constraints.simplex: lambda c: StickBreakingTransform()})
transform_to = _registry(
    {
        constraints.simplex: lambda c: SoftmaxTransform(),
        constraints.lower_cholesky: lambda c: LowerCholeskyTransform(),
        constraints.positive_definite: lambda c: PositiveDefiniteTransform(),
        constraints.positive_semidefinite: lambda c: PositiveDefiniteTransform(),
    }
)
