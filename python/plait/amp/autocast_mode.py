"""Runs matrix products and convolutions in a half type, and losses in float32."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from plait import _C
from plait._C import Tensor

__all__ = [
    "autocast",
    "custom_bwd",
    "custom_fwd",
    "get_autocast_dtype",
    "is_autocast_available",
    "is_autocast_cache_enabled",
    "is_autocast_enabled",
]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts this type of device."""
    return _C.device(device_type).type != "meta"


def _device(device_type: str) -> _C.device:
    if not isinstance(device_type, str):
        raise ValueError(
            f"autocast: expected a str as device_type, but got {type(device_type).__name__}"
        )
    if not is_autocast_available(device_type):
        raise RuntimeError(f"autocast: unsupported device_type '{device_type}'")
    return _C.device(device_type)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread autocasts on a type of device. The default is PyTorch's, not the CPU."""
    return _C._autocast_state().is_enabled(_device(device_type))


def get_autocast_dtype(device_type: str) -> _C.dtype:
    """The half type that autocast uses on this thread."""
    return _C._autocast_state().dtype_on(_device(device_type))


def is_autocast_cache_enabled() -> bool:
    """Whether autocast reuses the cast of a parameter for as long as that is unchanged."""
    return _C._autocast_state().cache_enabled


class autocast:
    """Within a `with` block or a decorated function, ops choose the precision that suits them.

    `dtype` is bfloat16 or float16; left out, it stays what it is, at first bfloat16 on the CPU
    and float16 on accelerators. Parameters and their gradients keep their own dtype. For a device
    that is absent, this warns and does nothing.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _C.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        is_there = _C._device_count(_device(device_type)) > 0
        self.device = device_type
        self.fast_dtype = get_autocast_dtype(device_type) if dtype is None else dtype
        is_half = self.fast_dtype in (_C.bfloat16, _C.float16)
        if enabled and not (is_there and is_half):
            reason = (
                f"{dtype} is not a half type" if is_there else f"{device_type} is not available"
            )
            warnings.warn(f"autocast: {reason}. Disabling autocast.", stacklevel=2)
        self._enabled = bool(enabled) and is_half and is_there
        self._dtype = dtype if is_half else None
        self._cache_enabled = cache_enabled
        self._previous: list[_C._AutocastState] = []

    def __enter__(self) -> Self:
        device, state = _device(self.device), _C._autocast_state()
        self._previous.append(state)
        _C._set_autocast(device, self._dtype or state.dtype_on(device), self._enabled)
        if self._cache_enabled is not None:
            state = _C._autocast_state()
            state.cache_enabled = self._cache_enabled
            _C._set_autocast_state(state)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._set_autocast_state(self._previous.pop())

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            # Each call keeps its own previous state, since threads share the decorator.
            own = copy.copy(self)
            own._previous = []
            with own:
                return function(*args, **kwargs)

        return cast(_Function, wrapper)


def _cast(value: Any, kind: str, dtype: _C.dtype) -> Any:
    if isinstance(value, Tensor):
        is_eligible = value.is_floating_point() and value.dtype != _C.float64
        return value.to(dtype) if is_eligible and value.device.type == kind else value
    if type(value) is dict:
        return {key: _cast(item, kind, dtype) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_cast(item, kind, dtype) for item in value)
    return value


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: _C.dtype | None = None
) -> Any:
    """Decorates a Function's `forward`, so that `custom_bwd` knows its autocast state.

    Under autocast, `cast_inputs` casts the arguments, and turns autocast off within.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def wrapper(ctx: Any, *args: Any) -> Any:
        enabled = is_autocast_enabled(device_type)
        ctx._autocast = get_autocast_dtype(device_type), enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args)
        with autocast(device_type, enabled=False):
            return fwd(ctx, *_cast(args, _device(device_type).type, cast_inputs))

    return wrapper


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Runs a Function's `backward` in the autocast state of its `forward`; see `custom_fwd`."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def wrapper(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, *ctx._autocast):
            return bwd(ctx, *grads)

    return wrapper
