"""Runs a module's forward pass between its hooks."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from plait.utils.hooks import RemovableHandle

if TYPE_CHECKING:
    from plait.nn.modules.module import Module


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


def register(hooks: OrderedDict[int, Hook], hook: Hook, prepend: bool) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    return handle


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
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
        output = module.forward(*args, **kwargs)
        for key, hook in list(module._forward_hooks.items()):
            called.add(key)
            replacement = run_forward_hook(hook)
            if replacement is not None:
                output = replacement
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
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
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
