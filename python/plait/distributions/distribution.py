"""The base class of all distributions."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self, TypeVar

import plait
from plait import _C
from plait._C import Tensor
from plait._origin import is_own_module
from plait._size import Size
from plait.distributions import constraints
from plait.distributions.constraints import Constraint
from plait.distributions.utils import lazy_property

__all__ = ["Distribution"]


_Family = TypeVar("_Family", bound="Distribution")


def _require(constraint: Constraint, value: Tensor, expectation: str) -> None:
    """The check is an op, so it neither ends a compiled stretch nor stops `vmap`."""
    name = type(constraint).__name__.lstrip("_")
    message = f"{expectation} {name}, but found invalid values"
    try:
        _C._require_all(constraint.check(value), message)
    except ValueError as error:
        # Printing tensors is slow, and ends a stretch, so it waits for a failure.
        if str(error) != message:
            raise
        # Under vmap, values cannot be read.
        with contextlib.suppress(RuntimeError):
            message = f"{expectation} {constraint}, but found invalid values:\n{value}"
        raise ValueError(message) from None


class Distribution:
    """A batch of independent distributions over events of one shape.

    Samples have the shape `sample_shape + batch_shape + event_shape`. With `validate_args`, which
    is the default, parameters and the arguments of `log_prob` and `cdf` are checked.
    """

    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    #: For `expand`: the tensors and distributions whose shapes start with the batch shape, and the
    #: attributes that stay as they are.
    _batched: ClassVar[tuple[str, ...]] = ()
    _unbatched: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape = batch_shape if isinstance(batch_shape, Size) else Size(batch_shape)
        self._event_shape = event_shape if isinstance(event_shape, Size) else Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Sets whether distributions without a `validate_args` of their own check values."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected a bool, but got {value!r}")
        Distribution._validate_args = value

    def _declared(self, name: str) -> Any:
        """An attribute that validation needs, or None with a warning."""
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(
                f"{type(self).__name__} does not define `{name}`, so it is not validated; "
                "define it, or pass validate_args=False",
                stacklevel=4,
            )
            return None

    def _validate_parameters(self) -> None:
        for name, constraint in (self._declared("arg_constraints") or {}).items():
            is_pending = name not in vars(self) and isinstance(
                getattr(type(self), name, None), lazy_property
            )
            if not is_pending and not constraints.is_dependent(constraint):
                value = plait.as_tensor(getattr(self, name))
                subject = f"parameter {name} of distribution {type(self).__name__}"
                _require(constraint, value, f"Expected {subject} to satisfy the constraint")

    def _validate_sample(self, value: Tensor) -> None:
        family = type(self).__name__
        if not isinstance(value, Tensor):
            raise ValueError(
                f"{family}: expected the value to be a Tensor, but got {type(value).__name__}"
            )
        shape, event = value.shape, self._event_shape
        if event and shape[-len(event) :] != event:
            raise ValueError(
                f"{family}: expected a value whose shape ends in the event shape {tuple(event)}, "
                f"but got {tuple(shape)}"
            )
        whole = (*self._batch_shape, *event)
        if any(1 != a != b != 1 for a, b in zip(reversed(shape), reversed(whole), strict=False)):
            raise ValueError(
                f"{family}: expected a value that broadcasts with shape {whole}, "
                f"but got {tuple(shape)}"
            )
        if (support := self._declared("support")) is not None:
            _require(
                support,
                value,
                f"Expected value argument of distribution {family} to be within the support",
            )

    def _checked(self, value: Tensor) -> Tensor:
        """The argument of `log_prob` or `cdf`, validated if that is on."""
        if self._validate_args:
            self._validate_sample(value)
        return value if isinstance(value, Tensor) else plait.tensor(value)

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _get_checked_instance(
        self, cls: type[Distribution], _instance: _Family | None = None
    ) -> _Family:
        """An empty instance for `cls.expand` to fill, unless a subclass has passed its own."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(
                f"expand: {type(self).__name__} has an __init__ of its own beside that of "
                f"{cls.__name__}, so it needs an expand of its own too"
            )
        new: Any = self.__new__(type(self))
        return new  # type: ignore[no-any-return]

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution with a larger batch shape. Its parameters share their memory."""
        family = next(c for c in type(self).__mro__ if is_own_module(c.__module__))
        if not self._batched:
            raise self._lacks("expand")
        new = self._get_checked_instance(family, _instance)
        rank, own = len(self._batch_shape), vars(self)
        for name in self._batched:
            if (part := own.get(name)) is not None:
                shape = part.shape if isinstance(part, Tensor) else part.batch_shape
                setattr(new, name, part.expand((*batch_shape, *shape[rank:])))
        vars(new).update({name: own[name] for name in self._unbatched if name in own})
        Distribution.__init__(new, batch_shape, self._event_shape, validate_args=False)
        new._validate_args = self._validate_args
        return new

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {name}")

    @property
    def batch_shape(self) -> Size:
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        return self._event_shape

    @property
    def arg_constraints(self) -> Any:
        """The constraint of each parameter, by its name."""
        raise self._lacks("arg_constraints")

    @property
    def support(self) -> Any:
        """The constraint that samples satisfy."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples without a gradient."""
        with plait.no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Samples through which gradients reach the parameters, if `has_rsample`."""
        raise self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """`sample((n,))`."""
        return self.sample((n,))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the mass of each event."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a sample of at most `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All events along a new first dimension. Without `expand`, batch sizes are 1."""
        raise self._lacks("enumerate_support")

    def _enumerated(self, events: Tensor, expand: bool) -> Tensor:
        events = events.view(-1, *(1,) * len(self._batch_shape), *self._event_shape)
        return events.expand(self._extended_shape(events.shape[:1])) if expand else events

    def entropy(self) -> Tensor:
        """In nats."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        try:
            names = [name for name in self.arg_constraints if name in vars(self)]
        except NotImplementedError:
            names = []
        values = {name: plait.as_tensor(vars(self)[name]) for name in names}
        shown = (f"{name}: {x if x.numel() == 1 else x.shape}" for name, x in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"
