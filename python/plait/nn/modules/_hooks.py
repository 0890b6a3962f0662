"""Runs a module's forward pass between its hooks."""

from __future__ import annotations

import warnings
import weakref
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from plait import Tensor, is_grad_enabled
from plait.autograd.function import Function
from plait.utils.hooks import RemovableHandle

Callback = Callable[..., Any]
Hooks = OrderedDict[int, Callback]

#: Those of every module, and the keys among them that take keywords or always run.
GLOBAL_PRE_HOOKS: Hooks = OrderedDict()
GLOBAL_HOOKS: Hooks = OrderedDict()
GLOBAL_WITH_KWARGS: dict[int, bool] = {}
GLOBAL_ALWAYS_CALLED: dict[int, bool] = {}


class Hooked(Protocol):
    """What a call needs of a module. Libraries read these attributes, so they are PyTorch's."""

    _forward_pre_hooks: Hooks
    _forward_pre_hooks_with_kwargs: dict[int, bool]
    _forward_hooks: Hooks
    _forward_hooks_with_kwargs: dict[int, bool]
    _forward_hooks_always_called: dict[int, bool]
    _backward_pre_hooks: Hooks
    _backward_hooks: Hooks
    forward: Callback

    def _call_impl(self, *args: Any, **kwargs: Any) -> Any: ...


class Hook(NamedTuple):
    """A hook as pickles of version 0.1.0 hold it; `migrate` takes it apart."""

    function: Callback
    with_kwargs: bool = False
    always_call: bool = False


class _WrappedHook:
    """Puts a module, which it holds weakly, before a hook's other arguments."""

    def __init__(self, hook: Callback, module: object = None) -> None:
        self.hook = hook
        self.with_module = module is not None
        if self.with_module:
            self.module = weakref.ref(module)

    def __call__(self, *args: Any) -> Any:
        return self.hook(self.module(), *args) if self.with_module else self.hook(*args)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"module": self.module()} if self.with_module else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        _WrappedHook.__init__(self, state["hook"], state.get("module"))


@dataclass
class InPlaceHook:
    """A hook that may edit a state dict, but not replace it."""

    hook: Callback

    def __call__(self, *args: Any) -> None:
        if self.hook(*args) is not None:
            raise RuntimeError("state_dict post-hook must return None")


def migrate(module: object, name: str) -> None:
    """Brings an unpickled dict of hooks up to date."""
    hooks = getattr(module, name)
    for key, entry in hooks.items():
        if type(entry) is Hook:
            wraps = name == "_load_state_dict_pre_hooks"
            hooks[key] = _WrappedHook(entry.function, module) if wraps else entry.function
            if entry.with_kwargs:
                getattr(module, f"{name}_with_kwargs")[key] = True
            if entry.always_call:
                getattr(module, f"{name}_always_called")[key] = True


def register(
    hooks: Hooks, hook: Callback, prepend: bool = False, *flags: tuple[dict[int, bool], bool]
) -> RemovableHandle:
    """Each of `flags` is a dict of keys, and whether this hook's belongs in it."""
    handle = RemovableHandle(hooks, extra_dict=[keys for keys, _ in flags])
    hooks[handle.id] = hook
    hooks.move_to_end(handle.id, last=not prepend)
    for keys, is_set in flags:
        if is_set:
            keys[handle.id] = True
    return handle


def call(module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """What `Module.compile` compiles."""
    return module._call_impl(*args, **kwargs)


def call_with_hooks(module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    def run_forward_hook(key: int, hook: Callback) -> Any:
        if key in module._forward_hooks_with_kwargs or key in GLOBAL_WITH_KWARGS:
            return hook(module, args, kwargs, output)
        return hook(module, args, output)

    output = None
    called: set[int] = set()
    try:
        # Hooks may remove themselves, hence the copies.
        for key, hook in (*GLOBAL_PRE_HOOKS.items(), *module._forward_pre_hooks.items()):
            with_kwargs = key in module._forward_pre_hooks_with_kwargs
            args, kwargs = _run_pre_hook(hook, with_kwargs, module, args, kwargs)
        backward = None
        if (module._backward_hooks or module._backward_pre_hooks) and is_grad_enabled():
            backward = _BackwardHooks(module)
            args = backward.watch_arguments(args)
        output = module.forward(*args, **kwargs)
        for key, hook in (*GLOBAL_HOOKS.items(), *module._forward_hooks.items()):
            called.add(key)
            replacement = run_forward_hook(key, hook)
            if replacement is not None:
                output = replacement
        if backward is not None:
            output = backward.watch_result(output)
    except Exception:
        for key, hook in (*GLOBAL_HOOKS.items(), *module._forward_hooks.items()):
            always = key in module._forward_hooks_always_called or key in GLOBAL_ALWAYS_CALLED
            if always and key not in called:
                try:
                    run_forward_hook(key, hook)
                except Exception as error:
                    message = f"a forward hook failed while another error was raised: {error}"
                    warnings.warn(message, stacklevel=3)
        raise
    return output


def _run_pre_hook(
    hook: Callback, with_kwargs: bool, module: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    result = hook(module, args, kwargs) if with_kwargs else hook(module, args)
    if result is None:
        return args, kwargs
    if not with_kwargs:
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
        self._pre_hooks = list(module._backward_pre_hooks.values())
        self._hooks = list(module._backward_hooks.values())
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
