"""Runs a module's forward pass between its hooks."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from plait import Tensor, is_grad_enabled
from plait.autograd.function import Function
from plait.utils.hooks import RemovableHandle


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False


class Hooked(Protocol):
    """What a call needs of a module."""

    _forward_pre_hooks: OrderedDict[int, Hook]
    _forward_hooks: OrderedDict[int, Hook]
    _backward_pre_hooks: OrderedDict[int, Hook]
    _backward_hooks: OrderedDict[int, Hook]
    forward: Callable[..., Any]


def register(hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool = False) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def functions(hooks: OrderedDict[int, Hook]) -> list[Callable[..., Any]]:
    return [hook.function for hook in hooks.values()]


def call_with_hooks(module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def run_forward_hook(hook: Hook) -> Any:
        if hook.with_kwargs:
            return hook.function(module, args, kwargs, output)
        return hook.function(module, args, output)

    output = None
    called: set[int] = set()
    try:
        # Hooks may remove themselves, hence the copies.
        for hook in list(module._forward_pre_hooks.values()):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        backward = None
        if (module._backward_hooks or module._backward_pre_hooks) and is_grad_enabled():
            backward = _BackwardHooks(module)
            args = backward.watch_arguments(args)
        output = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            called.add(key)
            replacement = run_forward_hook(hook)
            if replacement is not None:
                output = replacement
        if backward is not None:
            output = backward.watch_result(output)
    except Exception:
        for key, hook in list(module._forward_hooks.items()):
            if hook.always_call and key not in called:
                try:
                    run_forward_hook(hook)
                except Exception as error:
                    message = f"a forward hook failed while another error was raised: {error}"
                    warnings.warn(message, stacklevel=3)
        raise
    return output


def _run_pre_hook(
    hook: Hook, module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = (
        hook.function(module, args, kwargs) if hook.with_kwargs else hook.function(module, args)
    )
    if result is None:
        return args, kwargs
    if not hook.with_kwargs:
        return result if isinstance(result, tuple) else (result,), kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(
            f"forward pre-hook: expected None or a tuple of (args, kwargs), but got {result!r}"
        )
    return result


_Values = tuple[Any, ...]


class BackwardHookFunction(Function):
    """Passes values on, and on the way back passes their gradients through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[_Values], _Values], *values: Any) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return values

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        pairs = zip(ctx.callback(grads), ctx.needs_input_grad[1:], strict=True)
        return None, *(grad if is_needed else None for grad, is_needed in pairs)


def _watched(values: _Values, callback: Callable[[_Values], _Values]) -> _Values | None:
    """None if no value requires a gradient."""
    wanted = [x if isinstance(x, Tensor) and x.requires_grad else None for x in values]
    if all(x is None for x in wanted):
        return None
    passed = BackwardHookFunction.apply(callback, *wanted)
    return tuple(x if y is None else y for x, y in zip(values, passed, strict=True))


class _BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: Hooked) -> None:
        self._module = module
        self._pre_hooks = functions(module._backward_pre_hooks)
        self._hooks = functions(module._backward_hooks)
        self._grad_output: _Values | None = None
        # What stands for the arguments' gradients if they have none.
        self._no_grad_input: _Values | None = None

    def watch_arguments(self, args: _Values) -> _Values:
        watched = _watched(args, self._on_grad_input)
        if watched is None:
            self._no_grad_input = (None,) * len(args)
        return watched or args

    def watch_result(self, output: Any) -> Any:
        if not isinstance(output, Tensor | tuple):
            warnings.warn(
                "For backward hooks to be called, module output should be a Tensor or a tuple of "
                f"Tensors but received {type(output)}",
                stacklevel=4,
            )
            return output
        if isinstance(output, Tensor):
            return (_watched((output,), self._on_grad_output) or (output,))[0]
        watched = _watched(output, self._on_grad_output) or output
        return output._make(watched) if hasattr(output, "_make") else watched

    def _on_grad_output(self, grads: _Values) -> _Values:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook(self._module, grads), "grad_output")
        self._grad_output = grads
        if self._no_grad_input is not None:
            self._on_grad_input(self._no_grad_input)
        return grads

    def _on_grad_input(self, grads: _Values) -> _Values:
        grad_output, self._grad_output = self._grad_output, None
        # A second derivative can reach the arguments without passing the results.
        for hook in self._hooks if grad_output is not None else ():
            grads = _replaced(grads, hook(self._module, grads, grad_output), "grad_input")
        return grads


def _replaced(grads: _Values, result: Any, what: str) -> _Values:
    if result is None:
        return grads
    if not isinstance(result, tuple | list) or len(result) != len(grads):
        raise RuntimeError(
            f"backward hook: expected None or a tuple of {len(grads)} as the new {what}, but got "
            f"{result!r:.200}"
        )
    return tuple(result)
