"""What a custom op takes and returns, as its annotations say."""

from __future__ import annotations

import inspect
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from plait import _C
from plait._C import Tensor

# The types that an argument can have, and what each takes.
_ACCEPTED: dict[Any, Any] = {
    Tensor: Tensor,
    bool: bool,
    int: numbers.Integral,
    float: numbers.Real,
    str: str,
    _C.dtype: _C.dtype,
    _C.device: (_C.device, str),
    types.NoneType: types.NoneType,
}
_UNIONS = (typing.Union, types.UnionType)
_SEQUENCES = (list, Sequence)


def _leaves(annotation: Any) -> list[Any]:
    """The types within an annotation's unions and sequences."""
    parts = typing.get_args(annotation)
    if parts and typing.get_origin(annotation) in _UNIONS + _SEQUENCES:
        return [leaf for part in parts for leaf in _leaves(part)]
    return [annotation]


def _spelled(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


def _converted(annotation: Any, value: Any) -> Any:
    """The value as the kernel gets it. Raises TypeError if it is of another type."""
    if annotation in _ACCEPTED:
        if isinstance(value, _ACCEPTED[annotation]):
            is_made = annotation in (int, float) or type(value) is str
            return annotation(value) if is_made else value
    elif typing.get_origin(annotation) in _SEQUENCES:
        if isinstance(value, list | tuple):
            return [_converted(typing.get_args(annotation)[0], item) for item in value]
    else:
        parts = typing.get_args(annotation)
        for part in [type(value)] if type(value) in parts else parts:
            try:
                return _converted(part, value)
            except TypeError:
                continue
    raise TypeError


def tensors_in(value: Any) -> list[Tensor]:
    """The tensors in nested tuples and lists, in order."""
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class _Slot:
    """Where a tensor was."""


def outline(value: Any) -> Any:
    """Nested tuples and lists without their tensors, which it must not keep alive."""
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(outline, value))
    return _Slot if isinstance(value, Tensor) else value


def filled(form: Any, items: Iterator[Any], other: Callable[[Any], Any] = lambda x: x) -> Any:
    """An outline with the next of `items` for each tensor, and `other(x)` for any other x."""
    if isinstance(form, list | tuple) and (isinstance(form, tuple) or _has_slots(form)):
        return type(form)(filled(part, items, other) for part in form)
    return next(items) if form is _Slot else other(form)


def _has_slots(form: Any) -> bool:
    return any(map(_has_slots, form)) if isinstance(form, list | tuple) else form is _Slot


def at_slots(form: Any, value: Any, subject: str) -> list[Any]:
    """What `value`, which is nested like the outline, has in each tensor's place.

    A value that is no tuple or list stands for all the tensors beneath it.
    """
    if not isinstance(form, list | tuple) or not _has_slots(form):
        return [value] if form is _Slot else []
    parts = value if isinstance(value, list | tuple) else [value] * len(form)
    if len(parts) != len(form):
        raise RuntimeError(f"{subject}: expected {len(form)} items, but got {len(parts)}")
    return [x for pair in zip(form, parts, strict=True) for x in at_slots(*pair, subject)]


class Signature:
    def __init__(
        self, name: str, declared: inspect.Signature, mutates: str | Iterable[str]
    ) -> None:
        self._name = name
        self._signature = declared
        parameters = self._signature.parameters
        for parameter in parameters.values():
            self._check(parameter)
        self._result = self._signature.return_annotation
        self.returns_nothing = self._result is None
        is_tuple = typing.get_origin(self._result) is tuple
        results = typing.get_args(self._result) if is_tuple else [self._result]
        if self._result is not None and any(_leaves(part) != [Tensor] for part in results):
            raise ValueError(
                f"{name}: expected the result to be annotated as a Tensor, a list or tuple of "
                f"them, or None, but got {_spelled(self._result)}"
            )

        with_tensors = [key for key in parameters if Tensor in _leaves(parameters[key].annotation)]
        if isinstance(mutates, str) and mutates != "unknown":
            raise ValueError(
                f"{name}: expected mutates_args to be a sequence of names or 'unknown', "
                f"but got {mutates!r}"
            )
        mutated = set(with_tensors if mutates == "unknown" else mutates)
        if strangers := mutated.difference(with_tensors):
            raise ValueError(
                f"{name}: expected mutates_args to name tensor arguments, but got "
                f"{sorted(strangers)}"
            )
        self.mutated = [i for i, key in enumerate(parameters) if key in mutated]

    def _check(self, parameter: inspect.Parameter) -> None:
        subject, leaves = (
            f"{self._name}: argument '{parameter.name}'",
            _leaves(parameter.annotation),
        )
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise ValueError(f"{subject} may not be *args or **kwargs")
        if parameter.annotation is parameter.empty:
            raise ValueError(f"{subject} must have a type annotation")
        if not all(leaf in _ACCEPTED for leaf in leaves):
            raise ValueError(
                f"{subject} must be annotated as Tensor, bool, int, float, str, dtype or device, "
                f"or as a list or an Optional of those, not {_spelled(parameter.annotation)}"
            )
        if parameter.kind is parameter.KEYWORD_ONLY and Tensor in leaves:
            raise NotImplementedError(f"{subject} holds tensors, so it may not be keyword-only")

    def bind(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional arguments and the keyword-only ones, with their defaults."""
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        bound.apply_defaults()
        for key, value in bound.arguments.items():
            annotation = self._signature.parameters[key].annotation
            bound.arguments[key] = self._as(annotation, value, f"argument '{key}'")
        return bound.args, bound.kwargs

    def checked_result(self, result: Any, source: str) -> Any:
        """The result that `source` has given, in the form that the annotation names."""
        subject = f"the result of its {source}"
        if typing.get_origin(self._result) is not tuple:
            return self._as(self._result or types.NoneType, result, subject)
        parts = typing.get_args(self._result)
        if not isinstance(result, list | tuple) or len(result) != len(parts):
            raise TypeError(f"{self._name}(): {subject} must be a tuple of {len(parts)} items")
        return tuple(self._as(*pair, subject) for pair in zip(parts, result, strict=True))

    def _as(self, annotation: Any, value: Any, subject: str, /) -> Any:
        try:
            return _converted(annotation, value)
        except TypeError:
            raise TypeError(
                f"{self._name}(): {subject} must be {_spelled(annotation)}, "
                f"not {type(value).__name__}"
            ) from None
