"""Modules as functions of their parameters."""

from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.nn import Module
from plait.nn.modules.batchnorm import _BatchNorm

_Slot = tuple[MutableMapping[str, Any], str]
_ABSENT = object()


def _slots(module: Module) -> Iterator[tuple[str, _Slot]]:
    """Where each parameter and buffer is kept, under each of its names."""
    for path, owner in module.named_modules(remove_duplicate=False):
        for registry in (owner._parameters, owner._buffers):
            for name in registry:
                yield f"{path}.{name}" if path else name, (registry, name)


def _joined(given: Any) -> dict[str, Any]:
    parts = [given] if isinstance(given, Mapping) else given
    if not isinstance(parts, Sequence) or not all(isinstance(x, Mapping) for x in parts):
        raise ValueError(
            "functional_call: expected a dict of parameters and buffers, or a sequence of dicts, "
            f"but got {type(given).__name__}"
        )
    joined: dict[str, Any] = {}
    for part in parts:
        if repeated := joined.keys() & part.keys():
            raise ValueError(f"functional_call: {sorted(repeated)} appear in several dicts")
        joined.update(part)
    for name, value in joined.items():
        if not isinstance(value, Tensor | None):
            raise TypeError(
                f"functional_call: expected a Tensor for {name!r}, but got {type(value).__name__}"
            )
    return joined


def _with_ties(tensors: dict[str, Any], slots: dict[str, _Slot]) -> dict[str, Any]:
    """The tensors under every name of what they replace."""
    held = {path: registry[name] for path, (registry, name) in slots.items()}
    first_names: dict[int, str] = {}
    for path, tensor in tensors.items():
        if held.get(path) is not None:
            first = first_names.setdefault(id(held[path]), path)
            if tensors[first] is not tensor:
                raise ValueError(
                    f"functional_call: expected one tensor for {first!r} and {path!r}, which are "
                    "tied, but got two; or pass tie_weights=False"
                )
    tied = {path: tensors[first_names[id(x)]] for path, x in held.items() if id(x) in first_names}
    return tied | tensors


def _attribute_slot(module: Module, path: str) -> _Slot:
    owner, _, name = path.rpartition(".")
    return vars(module.get_submodule(owner)), name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module(*args, **kwargs)` with other tensors in place of those with the given names.

    With `tie_weights`, a tensor is replaced under all of its names. With `strict`, the names must
    be exactly those of the module's parameters and buffers.
    """
    if not isinstance(module, Module):
        raise TypeError(f"functional_call: expected a Module, but got {type(module).__name__}")
    given = parameter_and_buffer_dicts
    tensors, slots = _joined(given), dict(_slots(module))
    if tie_weights:
        tensors = _with_ties(tensors, slots)
    if strict:
        wanted = {path for path, (registry, name) in slots.items() if registry[name] is not None}
        if (unexpected := tensors.keys() - slots.keys()) | (missing := wanted - tensors.keys()):
            raise RuntimeError(
                f"functional_call: Unexpected key(s): {sorted(unexpected)}. "
                f"Missing key(s): {sorted(missing)}."
            )
    places = {path: slots.get(path) or _attribute_slot(module, path) for path in tensors}
    originals = [(holder, name, holder.get(name, _ABSENT)) for holder, name in places.values()]
    if not isinstance(args, tuple):
        args = () if args is None else (args,)
    try:
        for path, (holder, name) in places.items():
            holder[name] = tensors[path]
        result = module(*args, **kwargs or {})
        # A buffer that the module has assigned anew is the caller's to keep.
        for path, (holder, name) in places.items():
            if isinstance(given, dict) and path in given and holder.get(name) is not tensors[path]:
                given[path] = holder[name]
        return result
    finally:
        for holder, name, original in originals:
            if original is _ABSENT:
                holder.pop(name, None)
            else:
                holder[name] = original


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of modules of one structure, stacked for `vmap`.

    They are new leaves, which require a gradient if the modules' do.
    """
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError(
            "stack_module_state: expected one or more modules of one class, all in training mode "
            "or none"
        )
    return (
        dict(_C._stack_named([list(model.named_parameters()) for model in models])),
        dict(_C._stack_named([list(model.named_buffers()) for model in models])),
    )


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stops all batch norms from keeping running statistics, so that `vmap` can train them."""
    for module in root.modules():
        if isinstance(module, _BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
