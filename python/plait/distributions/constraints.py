"""Sets of values, such as the domain of a parameter or the support of a distribution.

The classes with an underscore have PyTorch's names, since libraries subclass and test for them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import plait
from plait._C import Tensor

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]

_TOLERANCE = 1e-6


class Constraint:
    """A set of events, each of which takes the last `event_dim` dimensions of a tensor."""

    is_discrete: Any = False
    event_dim: Any = 0
    #: The attributes that `repr` shows.
    _shown: ClassVar[tuple[str, ...]] = ()

    def check(self, value: Tensor) -> Tensor:
        """Whether each event lies in the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={getattr(self, name)}" for name in self._shown)
        return f"{type(self).__name__.lstrip('_')}({settings})"


class _Dependent(Constraint):
    """Stands for a set that depends on other values. Calling it gives one with known traits."""

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self._traits = {"is_discrete": is_discrete, "event_dim": event_dim}

    def _trait(self, name: str) -> Any:
        if self._traits[name] is NotImplemented:
            raise NotImplementedError(f"{name} of a dependent constraint is not known in advance")
        return self._traits[name]

    @property
    def is_discrete(self) -> Any:
        return self._trait("is_discrete")

    @property
    def event_dim(self) -> Any:
        return self._trait("event_dim")

    def __call__(self, *args: Any, **traits: Any) -> _Dependent:
        return type(self)(*args, **self._traits | traits)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("check: a dependent constraint cannot tell which values are valid")


class _DependentProperty(property, _Dependent):
    """A decorator: the property gives an instance's constraint, and the class a dependent one."""

    def __init__(self, fn: Callable[[Any], Any] | None = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, *args: Any, **traits: Any) -> _DependentProperty:
        return type(self)(*args, **self._traits | traits)


def is_dependent(constraint: object) -> bool:
    """Whether the constraint only stands for one that depends on other values."""
    return isinstance(constraint, _Dependent)


def _all_of_last(truth: Tensor, dims: int) -> Tensor:
    return truth.all(tuple(range(-dims, 0))) if dims else truth


class _IndependentConstraint(Constraint):
    """Joins the last `reinterpreted_batch_ndims` dimensions of events into one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if reinterpreted_batch_ndims < 0:
            raise ValueError(
                f"independent: expected at least 0 dimensions, but got {reinterpreted_batch_ndims}"
            )
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def is_discrete(self) -> Any:
        return self.base_constraint.is_discrete

    @property
    def event_dim(self) -> Any:
        return self.base_constraint.event_dim + self.reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        each = self.base_constraint.check(value)
        if each.dim() < self.reinterpreted_batch_ndims:
            raise ValueError(
                f"check: expected at least {self.event_dim} dimensions, but got {value.dim()}"
            )
        return _all_of_last(each, self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that lie in the support of every component of a mixture."""

    _shown = ("base_constraint",)

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint
        self.is_discrete, self.event_dim = base_constraint.is_discrete, base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        if value.dim() < self.event_dim:
            raise ValueError(
                f"check: expected at least {self.event_dim} dimensions, but got {value.dim()}"
            )
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return value == value


class _LowerBounded(Constraint):
    _shown = ("lower_bound",)

    def __init__(self, lower_bound: Tensor | float) -> None:
        self.lower_bound = lower_bound


class _UpperBounded(Constraint):
    _shown = ("upper_bound",)

    def __init__(self, upper_bound: Tensor | float) -> None:
        self.upper_bound = upper_bound


class _TwiceBounded(Constraint):
    _shown = ("lower_bound", "upper_bound")

    def __init__(self, lower_bound: Tensor | float, upper_bound: Tensor | float) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _GreaterThan(_LowerBounded):
    """Values above `lower_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return value.gt(self.lower_bound)


class _GreaterThanEq(_LowerBounded):
    """Values from `lower_bound` on."""

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound)


class _LessThan(_UpperBounded):
    """Values below `upper_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return value.lt(self.upper_bound)


class _Interval(_TwiceBounded):
    """Values from `lower_bound` to `upper_bound`, both included."""

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound) & value.le(self.upper_bound)


class _HalfOpenInterval(_TwiceBounded):
    """Values from `lower_bound` up to, but not including, `upper_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return value.ge(self.lower_bound) & value.lt(self.upper_bound)


def _whole_among(is_inside: Tensor, value: Tensor) -> Tensor:
    return is_inside & (value.frac() == 0) if value.is_floating_point() else is_inside


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _IntegerInterval(_TwiceBounded):
    """Whole numbers from `lower_bound` to `upper_bound`, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _whole_among(value.ge(self.lower_bound) & value.le(self.upper_bound), value)


class _IntegerGreaterThan(_LowerBounded):
    """The integers from the bound on."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _whole_among(value.ge(self.lower_bound), value)


class _OneHot(Constraint):
    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & _is_nearly_one(value.sum(-1))


def _is_nearly_one(total: Tensor) -> Tensor:
    """Half types get the few roundings that their own normalization leaves."""
    rounding = plait.finfo(total.dtype).eps if total.is_floating_point() else 0
    return (total - 1).abs() < max(_TOLERANCE, 8 * rounding)


class _Multinomial(_UpperBounded):
    """Vectors of counts whose sum is at most the bound."""

    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & value.sum(-1).le(self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return _all_of_last(value.tril() == value, 2)


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    """The Cholesky factors of correlation matrices, whose rows have length 1."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        tolerance = 10 * value.size(-1) * plait.finfo(value.dtype).eps
        lengths = plait.linalg.vector_norm(value.detach(), dim=-1)
        return lower_cholesky.check(value) & ((lengths - 1).abs() <= tolerance).all(-1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.size(-1) != value.size(-2):
            return value.new_zeros(value.shape[:-2], dtype=plait.bool)
        return self._check_square(value.detach())

    def _check_square(self, value: Tensor) -> Tensor:
        return value.new_ones(value.shape[:-2], dtype=plait.bool)


class _Symmetric(_Square):
    def _check_square(self, value: Tensor) -> Tensor:
        return _all_of_last(plait.isclose(value, value.mT, atol=_TOLERANCE), 2)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        is_symmetric = super()._check_square(value)
        # NaN would make the eigenvalues an error.
        spectrum = plait.linalg.eigvalsh(value.nan_to_num(0, 0, 0))
        return is_symmetric & (spectrum >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        has_factor: Tensor = plait.linalg.cholesky_ex(value)[1] == 0
        return super()._check_square(value) & has_factor


class _Cat(Constraint):
    """Each constraint of `cseq` holds for its stretch of `lengths` along `dim`."""

    def __init__(
        self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.cseq):
            raise AssertionError(
                f"cat: expected a length for each of {len(self.cseq)} constraints, "
                f"but got {lengths}"
            )
        self.is_discrete = any(each.is_discrete for each in self.cseq)
        self.event_dim = max(each.event_dim for each in self.cseq)

    def check(self, value: Tensor) -> Tensor:
        pieces = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return plait.cat([each.check(piece) for each, piece in pieces], self.dim)


class _Stack(Constraint):
    """Each constraint of `cseq` holds for its slice along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(each.is_discrete for each in self.cseq)
        inner = max(each.event_dim for each in self.cseq)
        self.event_dim = inner + 1 if dim + inner < 0 else inner

    def check(self, value: Tensor) -> Tensor:
        slices = zip(self.cseq, value.unbind(self.dim), strict=True)
        return plait.stack([each.check(piece) for each, piece in slices], self.dim)


dependent = _Dependent()
dependent_property = _DependentProperty
independent = _IndependentConstraint
cat = _Cat
stack = _Stack

real = _Real()
real_vector = independent(real, 1)
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
less_than = _LessThan
interval = _Interval
half_open_interval = _HalfOpenInterval
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)

boolean = _Boolean()
integer_interval = _IntegerInterval
nonnegative_integer = _IntegerGreaterThan(0)
positive_integer = _IntegerGreaterThan(1)
one_hot = _OneHot()
multinomial = _Multinomial
simplex = _Simplex()

square = _Square()
symmetric = _Symmetric()
positive_semidefinite = _PositiveSemidefinite()
positive_definite = _PositiveDefinite()
lower_triangular = _LowerTriangular()
lower_cholesky = _LowerCholesky()
corr_cholesky = _CorrCholesky()
