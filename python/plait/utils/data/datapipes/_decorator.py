"""Decorators for those who write pipes."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

from plait.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

Kind = TypeVar("Kind", bound=type[Any])


class functional_datapipe:
    """Makes a pipe's class a method called `name` of every pipe of its family."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, cls: Kind) -> Kind:
        for family in (IterDataPipe, MapDataPipe):
            if isinstance(cls, type) and issubclass(cls, family):
                family.register_datapipe_as_function(self.name, cls)
                return cls
        raise TypeError(
            f"`functional_datapipe` can only decorate IterDataPipe or MapDataPipe, but got {cls!r}"
        )


class _Switch:
    """On from its construction until the end of its `with` block, if it is used in one."""

    _plait_is_on: ClassVar[bool] = False

    def __init__(self) -> None:
        self._plait_was_on = self._plait_is_on
        type(self)._plait_is_on = True

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        type(self)._plait_is_on = self._plait_was_on


class guaranteed_datapipes_determinism(_Switch):
    """Refuses to construct pipes that are marked `non_deterministic`."""


class runtime_validation_disabled(_Switch):
    """Skips the checks of `runtime_validation`."""


def non_deterministic(arg: Any) -> Any:
    """Marks a pipe's class as one that `guaranteed_datapipes_determinism` refuses.

    `@non_deterministic(fn)` marks it only for the arguments for which `fn` returns True.
    """
    if isinstance(arg, type):
        return _mark(None, arg)
    if not callable(arg):
        raise TypeError(f"{arg} can not be decorated by non_deterministic")
    return functools.partial(_mark, arg)


def _mark(applies: Callable[..., object] | None, kind: Any) -> Any:
    if not (isinstance(kind, type) and issubclass(kind, IterDataPipe)):
        raise TypeError(
            "Only `IterDataPipe` can be decorated with `non_deterministic`, but "
            f"{getattr(kind, '__name__', kind)} is found"
        )
    construct = kind.__init__

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        marked = True if applies is None else applies(*args, **kwargs)
        if not isinstance(marked, bool):
            raise TypeError(
                "deterministic_fn of `non_deterministic` decorator is required to return a "
                f"boolean value, but {type(marked)} is found"
            )
        if marked and guaranteed_datapipes_determinism._plait_is_on:
            raise TypeError(
                f"{kind.__name__} is non-deterministic{' with the inputs' if applies else ''}, but "
                "you set 'guaranteed_datapipes_determinism'. You can turn off determinism for this "
                "DataPipe if that is acceptable for your application"
            )
        construct(self, *args, **kwargs)

    kind.__init__ = __init__  # type: ignore[method-assign]
    return kind


def argument_validation(f: Callable[..., Any]) -> Callable[..., Any]:
    """Checks that each argument annotated as an `IterDataPipe` is one."""
    signature = inspect.signature(f)
    pipes = [name for name, hint in typing.get_type_hints(f).items() if _is_pipe(hint)]

    @functools.wraps(f)
    def validated(*args: Any, **kwargs: Any) -> Any:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            is_variadic = signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL
            for one in value if is_variadic else (value,):
                if name in pipes and not isinstance(one, IterDataPipe):
                    raise TypeError(
                        f"Expected argument '{name}' as an IterDataPipe, but found {type(one)}"
                    )
        return f(*args, **kwargs)

    return validated


def runtime_validation(f: Callable[[Any], Iterator[Any]]) -> Callable[[Any], Iterator[Any]]:
    """Checks that the `__iter__` of a subclass of `IterDataPipe[T]` yields only `T`."""
    if f.__name__ != "__iter__":
        raise TypeError(f"Can not decorate function {f.__name__} with 'runtime_validation'")

    @functools.wraps(f)
    def validated(self: Any) -> Iterator[Any]:
        bases = getattr(self, "__orig_bases__", ())
        hints = (hint for base in bases if _is_pipe(base) for hint in typing.get_args(base))
        hint = Any if runtime_validation_disabled._plait_is_on else next(hints, Any)
        for item in f(self):
            if not _fits(item, hint):
                raise RuntimeError(
                    f"Expected an instance as subtype of {hint}, but found {item}({type(item)})"
                )
            yield item

    return validated


def _is_pipe(hint: Any) -> bool:
    kind = typing.get_origin(hint) or hint
    return isinstance(kind, type) and issubclass(kind, IterDataPipe)


def _fits(value: Any, hint: Any) -> bool:
    """Follows classes, unions and the built-in containers. Any other hint fits everything."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return any(_fits(value, part) for part in parts)
    if kind is Any or not isinstance(kind, type):
        return True
    accepted: Any = (int, float) if kind is float else kind
    if not isinstance(value, accepted):
        return False
    if not parts or kind not in (dict, tuple, list, set):
        return True
    if kind is dict:
        return all(_fits(k, parts[0]) and _fits(v, parts[1]) for k, v in value.items())
    if kind is tuple and parts[-1] is not ...:
        return len(value) == len(parts) and all(map(_fits, value, parts))
    return all(_fits(item, parts[0]) for item in value)
