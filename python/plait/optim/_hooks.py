"""Runs an optimizer's methods between its hooks."""

from __future__ import annotations

import functools
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any, Literal, Protocol

from plait.utils.hooks import RemovableHandle

Event = Literal[
    "step_pre", "step_post", "state_dict_pre", "state_dict_post", "load_pre", "load_post"
]
Function = Callable[..., Any]


class Hooks:
    """Those of one optimizer, or of all."""

    def __init__(self) -> None:
        self.by_event: defaultdict[Event, OrderedDict[int, Function]] = defaultdict(OrderedDict)
        self.is_in_step = False

    def register(self, event: Event, hook: Function, prepend: bool = False) -> RemovableHandle:
        if not callable(hook):
            raise TypeError(f"optimizer: expected a callable hook, but got {type(hook).__name__}")
        hooks = self.by_event[event]
        handle = RemovableHandle(hooks)
        hooks[handle.id] = hook
        hooks.move_to_end(handle.id, last=not prepend)
        return handle

    def listed(self, event: Event) -> list[Function]:
        """A copy, since hooks may remove themselves."""
        return list(self.by_event.get(event, {}).values())


class Hooked(Protocol):
    _plait_hooks: Hooks | None


for_all = Hooks()
_wrappers: weakref.WeakSet[Function] = weakref.WeakSet()


def of(optimizer: Hooked) -> Hooks:
    """Made on first use, since not every subclass calls the constructor."""
    if optimizer._plait_hooks is None:
        optimizer._plait_hooks = Hooks()
    return optimizer._plait_hooks


def notify(optimizer: Hooked, event: Event) -> None:
    for hook in (optimizer._plait_hooks or Hooks()).listed(event):
        hook(optimizer)


def edited(optimizer: Hooked, event: Event, state_dict: dict[str, Any]) -> dict[str, Any]:
    for hook in (optimizer._plait_hooks or Hooks()).listed(event):
        if (replacement := hook(optimizer, state_dict)) is not None:
            state_dict = replacement
    return state_dict


def between_hooks(step: Function) -> Function:
    """`step`, with the hooks around it. They run once, even if it calls that of a base class."""
    if step in _wrappers:
        return step

    @functools.wraps(step)
    def hooked(optimizer: Hooked, /, *args: Any, **kwargs: Any) -> Any:
        if (optimizer._plait_hooks is None and not for_all.by_event) or of(optimizer).is_in_step:
            return step(optimizer, *args, **kwargs)
        return _step_with_hooks(step, optimizer, (optimizer, *args), kwargs)

    _wrappers.add(hooked)
    return hooked


def _step_with_hooks(
    step: Function, optimizer: Hooked, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    own = of(optimizer)
    for hook in (*for_all.listed("step_pre"), *own.listed("step_pre")):
        if (replacement := hook(optimizer, args, kwargs)) is None:
            continue
        if not (isinstance(replacement, tuple) and len(replacement) == 2):
            raise RuntimeError(
                f"step pre-hook: expected None or (args, kwargs), but got {replacement!r}"
            )
        args, kwargs = replacement
    own.is_in_step = True
    try:
        result = step(*args, **kwargs)
    finally:
        own.is_in_step = False
    for hook in (*own.listed("step_post"), *for_all.listed("step_post")):
        hook(optimizer, args, kwargs)
    return result
