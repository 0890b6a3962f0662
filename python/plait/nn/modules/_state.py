"""Writes a module tree to a state dict, and reads it back."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import plait
from plait import _C, Tensor
from plait.nn.modules import _hooks
from plait.nn.modules._registry import Tree, modules_under
from plait.nn.parameter import Parameter, is_lazy

EXTRA_STATE = "_extra_state"
# How `_load_from_state_dict` learns of `assign`, in its metadata.
ASSIGN = "assign_to_params_buffers"

Method = TypeVar("Method", bound=Callable[..., Any])
_default_methods: list[object] = []


class Stateful(Tree, Protocol):
    """What saving and loading need of a module."""

    _non_persistent_buffers_set: set[str]
    _load_state_dict_pre_hooks: _hooks.Hooks
    _load_state_dict_post_hooks: _hooks.Hooks

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None: ...
    def set_extra_state(self, state: Any) -> None: ...


class IncompatibleKeys(NamedTuple):
    """The keys that the state dict lacked, and those that the module lacks."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"_IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def own_state(module: Stateful) -> Iterator[tuple[str, Tensor]]:
    """The module's own parameters and persistent buffers."""
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def overridable(method: Method) -> Method:
    """Marks a method of `Module` that `overrides` is asked about."""
    _default_methods.append(method)
    return method


def overrides(module: Stateful, method: str) -> bool:
    """Whether the module, or its class, replaces this method of `Module`."""
    return getattr(getattr(module, method), "__func__", None) not in _default_methods


@dataclass
class Load:
    """What a load has found wrong, and the writes that it has yet to make."""

    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    extras: list[Callable[[], None]] = field(default_factory=list)
    writes: list[Callable[[], None]] = field(default_factory=list)

    def plan(
        self,
        module: Stateful,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
    ) -> None:
        """Checks the module's own part of `state`. With `strict`, it notes unmatched keys."""
        for hook in list(module._load_state_dict_pre_hooks.values()):
            hook(state, prefix, metadata, strict, self.missing, self.unexpected, self.errors)
        assign = bool(metadata.get(ASSIGN, False))
        # The names of the tensors that a state dict may leave out.
        optional = getattr(type(module), "_plait_optional_state", ())
        targets: list[tuple[str, Tensor | None, bool]] = [
            (name, tensor, name in optional) for name, tensor in own_state(module)
        ]
        if overrides(module, "set_extra_state"):
            targets.append((EXTRA_STATE, None, False))
        children = [name for name, child in module._modules.items() if child is not None]
        sources = list(state.items())
        loads, missing, unexpected, errors = _C._match_state(
            prefix,
            [
                (name, _as_loaded(x, state.get(prefix + name)), may_lack)
                for name, x, may_lack in targets
            ],
            children,
            sources,
            assign,
        )
        for target, source in loads:
            (name, tensor, _), (_, value) = targets[target], sources[source]
            if tensor is None:
                self.extras.append(partial(module.set_extra_state, value))
            else:
                self.writes.append(partial(_store, module, name, tensor, value, assign))
        self.errors += errors
        if strict:
            self.missing += missing
            self.unexpected += [sources[source][0] for source in unexpected]

    def write(self) -> None:
        # Extra state runs the user's code, which may still fail, so it goes before the tensors.
        for write in (*self.extras, *self.writes):
            write()


def load(
    root: Stateful, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Checks everything before it writes anything, unless a module loads itself."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
    metadata = getattr(state_dict, "_metadata", None) or {}
    # An override or a post-hook may rely on the values that were loaded before it.
    writes_at_once = any(
        overrides(module, "_load_from_state_dict") or module._load_state_dict_post_hooks
        for module in modules_under(root)
    )
    found = Load()
    ties = _ties(root) if assign else []

    def visit(module: Stateful, state: dict[str, Any], prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), **({ASSIGN: True} if assign else {})}
        if writes_at_once:
            module._load_from_state_dict(
                state, prefix, local, True, found.missing, found.unexpected, found.errors
            )
        else:
            found.plan(module, state, prefix, local, True)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                visit(child, {key: state[key] for key in state if str(key).startswith(path)}, path)
        for hook in list(module._load_state_dict_post_hooks.values()):
            if hook(module, IncompatibleKeys(found.missing, found.unexpected)) is not None:
                raise RuntimeError("load_state_dict post-hook must return None")

    # A copy, since overrides edit it.
    visit(root, OrderedDict(state_dict), "")
    findings = (found.missing, found.unexpected, found.errors)
    missing, unexpected, errors = (list(map(str, texts)) for texts in findings)
    _C._check_load(type(root).__name__, missing, unexpected, errors, bool(strict))
    found.write()
    for places, old in ties:
        _tie_again(places, old)
    return IncompatibleKeys(found.missing, found.unexpected)


def _ties(root: Stateful) -> list[tuple[list[tuple[Stateful, str]], Tensor]]:
    """The places of each tensor that is in several."""
    places: dict[Tensor, list[tuple[Stateful, str]]] = {}
    for module in modules_under(root):
        for name, tensor in own_state(module):
            places.setdefault(tensor, []).append((module, name))
    return [(where, tensor) for tensor, where in places.items() if len(where) > 1]


def _tie_again(places: list[tuple[Stateful, str]], old: Tensor) -> None:
    """As when values are copied, the last one that was loaded wins."""
    loaded = [new for module, name in places if (new := getattr(module, name)) is not old]
    for module, name in places if loaded else ():
        setattr(module, name, loaded[-1])


def _as_loaded(target: Tensor | None, source: object) -> Tensor | None:
    """A tensor that has no shape yet will take that of its source."""
    if is_lazy(target) and isinstance(source, Tensor) and not is_lazy(source):
        return plait.empty((), dtype=target.dtype, device=target.device).expand(source.shape)
    return target


def _store(module: Stateful, name: str, target: Tensor, source: Tensor, assign: bool) -> None:
    if is_lazy(source):
        return
    if is_lazy(target) and not assign:
        target.materialize(source.shape)
    if not assign:
        with plait.no_grad():
            target.copy_(source)
    elif not isinstance(target, Parameter):
        setattr(module, name, source)
    elif isinstance(source, Parameter):
        setattr(module, name, source.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(source, target.requires_grad))
