"""Writes a module tree to a state dict, and reads it back."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, singledispatch
from typing import TYPE_CHECKING, Any, NamedTuple

import plait
from plait import Tensor
from plait.nn.modules import _hooks
from plait.nn.modules._registry import modules_under
from plait.nn.parameter import Parameter

if TYPE_CHECKING:
    from plait.nn.modules.module import Module

EXTRA_STATE = "_extra_state"
# How `_load_from_state_dict` learns of `assign`, in its metadata.
ASSIGN = "assign_to_params_buffers"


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


def own_state(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The module's own parameters and persistent buffers."""
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


@singledispatch
def optional_state(module: object) -> tuple[str, ...]:
    """The names of the tensors that a state dict may leave out."""
    return ()


def overrides(module: Module, method: str) -> bool:
    """Whether the module, or its class, replaces this method of `Module`."""
    base = getattr(plait.nn.Module, method)
    return getattr(getattr(module, method), "__func__", None) is not base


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
        module: Module,
        state: dict[str, Any],
        prefix: str,
        metadata: dict[str, Any],
        strict: bool,
    ) -> None:
        """Checks the module's own part of `state`. With `strict`, it notes unmatched keys."""
        for hook in _hooks.functions(module._load_state_dict_pre_hooks):
            hook(
                module, state, prefix, metadata, strict, self.missing, self.unexpected, self.errors
            )
        assign = metadata.get(ASSIGN, False)
        known = set()
        for name, tensor in own_state(module):
            key = prefix + name
            known.add(key)
            if key not in state:
                if strict and name not in optional_state(module):
                    self.missing.append(key)
            elif error := _mismatch(key, state[key], tensor, assign):
                self.errors.append(error)
            else:
                self.writes.append(partial(_store, module, name, tensor, state[key], assign))
        if overrides(module, "set_extra_state"):
            key = prefix + EXTRA_STATE
            known.add(key)
            if key in state:
                self.extras.append(partial(module.set_extra_state, state[key]))
            elif strict:
                self.missing.append(key)
        for key in state if strict else ():
            if key not in known and str(key).startswith(prefix):
                child, dot, _ = str(key).removeprefix(prefix).partition(".")
                if not dot or module._modules.get(child) is None:
                    self.unexpected.append(key)

    def write(self) -> None:
        # Extra state runs the user's code, which may still fail, so it goes before the tensors.
        for write in (*self.extras, *self.writes):
            write()


def load(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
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

    def visit(module: Module, state: dict[str, Any], prefix: str) -> None:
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
        for hook in _hooks.functions(module._load_state_dict_post_hooks):
            if hook(module, IncompatibleKeys(found.missing, found.unexpected)) is not None:
                raise RuntimeError("load_state_dict post-hook must return None")

    # A copy, since overrides edit it.
    visit(root, OrderedDict(state_dict), "")
    errors = found.errors
    if strict:
        errors[:0] = _listing("Missing", found.missing) + _listing("Unexpected", found.unexpected)
    if errors:
        title = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([title, *errors]))
    found.write()
    for places, old in ties:
        _tie_again(places, old)
    return IncompatibleKeys(found.missing, found.unexpected)


def _ties(root: Module) -> list[tuple[list[tuple[Module, str]], Tensor]]:
    """The places of each tensor that is in several."""
    places: dict[Tensor, list[tuple[Module, str]]] = {}
    for module in modules_under(root):
        for name, tensor in own_state(module):
            places.setdefault(tensor, []).append((module, name))
    return [(where, tensor) for tensor, where in places.items() if len(where) > 1]


def _tie_again(places: list[tuple[Module, str]], old: Tensor) -> None:
    """As when values are copied, the last one that was loaded wins."""
    loaded = [new for module, name in places if (new := getattr(module, name)) is not old]
    for module, name in places if loaded else ():
        setattr(module, name, loaded[-1])


def _listing(kind: str, keys: list[str]) -> list[str]:
    quoted = ", ".join(f'"{key}"' for key in keys)
    return [f"{kind} key(s) in state_dict: {quoted}. "] if keys else []


def _mismatch(key: str, source: object, target: Tensor, assign: bool) -> str | None:
    """Why `source` cannot be loaded into `target`, if there is a reason."""
    copying = f'While copying the parameter named "{key}", expected'
    if not isinstance(source, Tensor):
        return f"{copying} a Tensor from checkpoint, but got {type(source)}."
    if source.shape != target.shape:
        return (
            f"size mismatch for {key}: copying a param with shape {source.shape} from checkpoint, "
            f"the shape in current model is {target.shape}."
        )
    if assign:
        if target.requires_grad and not source.is_floating_point():
            return f"{copying} a floating-point dtype, but got {source.dtype}."
    elif (source.device.type == "meta") != (target.device.type == "meta"):
        return (
            f"{copying} both tensors or neither on the meta device, but got {source.device} in "
            f"the checkpoint and {target.device} in the model. assign=True replaces the model's."
        )
    return None


def _store(module: Module, name: str, target: Tensor, source: Tensor, assign: bool) -> None:
    if not assign:
        with plait.no_grad():
            target.copy_(source)
    elif not isinstance(target, Parameter):
        setattr(module, name, source)
    elif isinstance(source, Parameter):
        setattr(module, name, source.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(source, target.requires_grad))
