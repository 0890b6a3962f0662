"""Gives a call to the modes and the arguments that override it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from plait import _C
from plait._C import Tensor

Function = Callable[..., Any]


class _State(threading.local):
    def __init__(self) -> None:
        self.modes: list[Any] = []
        # How many of the two contexts that disable overrides are open, and how many of the wider.
        self.subclasses_off = self.modes_off = 0

    def publish(self) -> None:
        _C._set_overrides(bool(self.modes) and not self.modes_off, not self.subclasses_off)


_state = _State()


def push_mode(mode: Any) -> None:
    _state.modes.append(mode)
    _state.publish()


def pop_mode() -> Any:
    if not _state.modes:
        raise RuntimeError(
            "TorchFunctionMode: cannot leave a mode, as this thread has entered none"
        )
    mode = _state.modes.pop()
    _state.publish()
    return mode


class DisableTorchFunctionSubclass:
    """Within it, the `__torch_function__` of arguments is not called. That of modes is."""

    _stops_modes: ClassVar[int] = 0

    def __enter__(self) -> None:
        self._count(1)

    def __exit__(self, *error: object) -> None:
        self._count(-1)

    def _count(self, step: int) -> None:
        _state.subclasses_off += step
        _state.modes_off += step * self._stops_modes
        _state.publish()


class DisableTorchFunction(DisableTorchFunctionSubclass):
    """Within it, no `__torch_function__` is called."""

    _stops_modes = 1


class _NoOverride:
    """The `__torch_function__` of a subclass that is to be treated as a plain tensor."""

    def __call__(
        self, func: Function, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        with DisableTorchFunctionSubclass():
            return func(*args, **(kwargs or {}))


no_override: Any = _NoOverride()


def _by_precedence(candidates: Iterable[Any]) -> dict[type, Any]:
    """The first overriding argument of each class: from left to right, but subclasses first."""
    ordered: list[Any] = []
    for value in _C._overriders(tuple(candidates)):
        if all(type(known) is not type(value) for known in ordered):
            bases = (i for i, known in enumerate(ordered) if isinstance(value, type(known)))
            ordered.insert(next(bases, len(ordered)), value)
    return {type(value): value for value in ordered}


def dispatch(
    func: Function, candidates: Iterable[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Asks the innermost mode, and then each of `candidates` that overrides, until one answers."""
    _C._interrupt_trace("uses a TorchFunctionMode or an object with __torch_function__")
    overriders = _by_precedence(candidates)
    types = tuple(overriders)
    declined = ""
    if _state.modes and not _state.modes_off:
        mode = pop_mode()
        try:
            result = mode.__torch_function__(func, types, args, kwargs)
        finally:
            push_mode(mode)
        if result is not NotImplemented:
            return result
        declined = f" nor in mode {type(mode).__name__}"
    for value in overriders.values():
        result = value.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    name = ".".join(str(getattr(func, part, "")) for part in ("__module__", "__qualname__"))
    raise TypeError(
        f"no implementation found for '{name.strip('.')}' on types that implement "
        f"__torch_function__: [{', '.join(kind.__name__ for kind in types)}]{declined}"
    )


def _usual(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return dispatch(shown_as.get(func, func), (*args, *kwargs.values()), args, kwargs)


def _operator(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Leaves an operand that it cannot take to that operand's reflected method."""
    try:
        return _usual(func, args, kwargs)
    except TypeError:
        return NotImplemented


def _for_modes_only(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """These functions take a tensor as mere data."""
    if _state.modes and not _state.modes_off:
        return dispatch(func, (), args, kwargs)
    return _for_nobody(func, args, kwargs)


def _for_nobody(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with DisableTorchFunction():
        return func(*args, **kwargs)


def _iterate(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An override could not reach the tensors within an iterator."""
    is_sound = len(args) == 1 and not kwargs and isinstance(args[0], Tensor) and args[0].dim() > 0
    return iter(args[0].unbind(0)) if is_sound else _for_nobody(func, args, kwargs)


_METHODS_OF_OPERATORS = {
    **{name: name for name in ("add", "sub", "mul", "matmul", "neg", "abs")},
    **{name: name for name in ("lt", "le", "gt", "ge", "ne")},
    **{f"i{name}": f"{name}_" for name in ("add", "sub", "mul")},
    **{f"r{name}": f"bitwise_{name}" for name in ("and", "or", "xor")},
    "radd": "add",
    "rmul": "mul",
    "truediv": "div",
    "itruediv": "div_",
    "ifloordiv": "floor_divide_",
    "mod": "remainder",
    "imod": "remainder_",
    "pos": "positive",
}
# What an override gets as `func`, where PyTorch gives another than was called.
shown_as: dict[Function, Function] = {
    getattr(Tensor, f"__{operator}__"): getattr(Tensor, method)
    for operator, method in _METHODS_OF_OPERATORS.items()
}
_PROPERTIES = [member for member in vars(Tensor).values() if isinstance(member, property)]
shown_as |= {each.fget: each.__get__ for each in _PROPERTIES if each.fget}
shown_as |= {each.fset: each.__set__ for each in _PROPERTIES if each.fset}

_BINARY = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
_BITWISE = ("lshift", "rshift", "and", "or", "xor")
_OPERATORS = [f"__{form}{name}__" for form in ("", "r", "i") for name in _BINARY + _BITWISE]
_OPERATORS += [f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")]
_ROUTES: dict[Function, Function] = {
    **{vars(Tensor)[name]: _operator for name in _OPERATORS if name in vars(Tensor)},
    _C.tensor: _for_modes_only,
    _C.as_tensor: _for_modes_only,
    Tensor.__copy__: _for_nobody,
    Tensor.__iter__: _iterate,
}


def _route(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Gets each call for which the extension has found a mode or an overriding argument."""
    return _ROUTES.get(func, _usual)(func, args, kwargs)


_C._install_overrides(_route, no_override)
