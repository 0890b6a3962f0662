"""Writes a module tree to a state dict, and reads it back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import plait
from plait import Tensor
from plait.nn.parameter import Parameter

if TYPE_CHECKING:
    from plait.nn.modules.module import Module

EXTRA_STATE = "_extra_state"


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


def load(
    root: Module, state_dict: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Checks everything before it writes anything."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"Expected state_dict to be dict-like, got {type(state_dict)}.")
    tensors: list[tuple[Module, str, Tensor]] = []
    extras: list[tuple[Module, Any]] = []
    missing: list[str] = []
    errors: list[str] = []
    known: set[str] = set()
    for path, module in root.named_modules(remove_duplicate=False):
        prefix = f"{path}." if path else ""
        for name, tensor in own_state(module):
            key = prefix + name
            known.add(key)
            if key not in state_dict:
                if name not in module._optional_state:
                    missing.append(key)
            elif error := _mismatch(key, state_dict[key], tensor, assign):
                errors.append(error)
            else:
                tensors.append((module, name, state_dict[key]))
        if module._overrides("set_extra_state"):
            key = prefix + EXTRA_STATE
            known.add(key)
            if key in state_dict:
                extras.append((module, state_dict[key]))
            else:
                missing.append(key)
    unexpected = [key for key in state_dict if key not in known]

    if strict:
        errors[:0] = [*_listing("Missing", missing), *_listing("Unexpected", unexpected)]
    if errors:
        title = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([title, *errors]))

    # These run the user's code, which may still fail, so they go before the tensors.
    for module, state in extras:
        module.set_extra_state(state)
    with plait.no_grad():
        for module, name, source in tensors:
            _store(module, name, source, assign)
    return IncompatibleKeys(missing, unexpected)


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


def _store(module: Module, name: str, source: Tensor, assign: bool) -> None:
    target = getattr(module, name)
    if not assign:
        target.copy_(source)
    elif not isinstance(target, Parameter):
        setattr(module, name, source)
    elif isinstance(source, Parameter):
        setattr(module, name, source.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(source, target.requires_grad))
