"""The base class of optimizers."""

from __future__ import annotations

import copy
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, ClassVar

import plait
from plait import _C, Tensor, _live
from plait.optim import _hooks
from plait.utils.hooks import RemovableHandle

__all__ = [
    "Optimizer",
    "ParamsT",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
]

ParamsT = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]

# By id. An attribute would be a change to Python's state, which a compiled step cannot repeat.
_stepped: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()


class _Required:
    """The default of an option that every parameter group must set."""

    def __repr__(self) -> str:
        return "<required parameter>"

    def __reduce__(self) -> str:
        # Copies and pickles of an optimizer keep this very object.
        return "required"


required: Any = _Required()


# While `plait.trace` runs, it collects the optimizers that step, and the state that they use.
_traced_states: ContextVar[list[tuple[Any, Any]] | None] = ContextVar("states", default=None)


class Optimizer:
    """Holds groups of parameters with their options, and a dict of state for each parameter.

    `params` are tensors, pairs of a name and a tensor, or dicts that hold either under "params"
    beside options that override `defaults`. Subclasses define `step`.
    """

    # The state tensors that keep their device and dtype when they are loaded.
    _plait_numbers: ClassVar[tuple[str, ...]] = ("step", "mu_product")
    _plait_hooks: _hooks.Hooks | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (hooked := _hooks.between_hooks(cls.step)) is not cls.step:
            cls.step = hooked  # type: ignore[method-assign]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor) or not (
            hasattr(params, "__iter__") or hasattr(params, "__getitem__")
        ):
            raise TypeError(
                f"{type(self).__name__}: expected an iterable of Tensors or dicts, "
                f"but got a {type(params).__name__}"
            )
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)
        _live.note(self)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Adds the parameters under "params". Options that are left out take the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group).__name__}")
        params, names = _split_names(param_group["params"])
        if self.param_groups and bool(names) != ("param_names" in self.param_groups[0]) and params:
            raise ValueError("all optimizer param groups should be with names, or all without")
        present = [param for group in self.param_groups for param in group["params"]]
        has_duplicates = _C._check_new_group(present, params)
        if has_duplicates:
            warnings.warn(
                "optimizer contains a parameter group with duplicate parameters", stacklevel=3
            )
        for name, default in self.defaults.items():
            if default is required and name not in param_group:
                raise ValueError(
                    "parameter group didn't specify a value of required optimization "
                    f"parameter {name}"
                )
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or fills them with zeros."""
        for group in self.param_groups:
            _C._zero_grad(group["params"], set_to_none)

    @_hooks.between_hooks
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters that have gradients.

        `closure` computes those gradients and returns the loss, which is passed on.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define step")

    def state_dict(self) -> dict[str, Any]:
        """The "state" and the "param_groups", in which numbers stand for the parameters."""
        _hooks.notify(self, "state_dict_pre")
        numbers: dict[Any, int] = {}
        groups = []
        for group in self.param_groups:
            options = {name: value for name, value in group.items() if name != "params"}
            params = [numbers.setdefault(param, len(numbers)) for param in group["params"]]
            groups.append({**options, "params": params})
        state = {numbers.get(key, key): value for key, value in self.state.items()}
        return _hooks.edited(self, "state_dict_post", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Takes on a copy of the state and the options. A refused load changes nothing."""
        state_dict = _hooks.edited(self, "load_pre", dict(state_dict))
        self.__setstate__(self._plait_restored(state_dict))
        _hooks.notify(self, "load_post")

    def _plait_restored(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        return _restored(self, state_dict)

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` before `step`. It may return new `(args, kwargs)`.

        `args` begins with the optimizer.
        """
        return _hooks.of(self).register("step_pre", hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(optimizer, args, kwargs)` after `step`."""
        return _hooks.of(self).register("step_post", hook)

    def register_state_dict_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer)` before `state_dict`."""
        return _hooks.of(self).register("state_dict_pre", hook, prepend)

    def register_state_dict_post_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)`, which may edit the dict or return another."""
        return _hooks.of(self).register("state_dict_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer, state_dict)` with a shallow copy, to edit or to replace."""
        return _hooks.of(self).register("load_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(optimizer)` after `load_state_dict`."""
        return _hooks.of(self).register("load_post", hook, prepend)

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles have no hooks."""
        return {name: value for name, value in vars(self).items() if name != "_plait_hooks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Ends unpickling and `load_state_dict`. Subclasses extend it to update older state."""
        vars(self).update(state)
        _live.note(self)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] if number else []
            lines.append(f"Parameter Group {number}")
            lines += [f"    {name}: {group[name]}" for name in sorted(group) if name != "params"]
        return "\n".join([*lines, ")"])


def register_optimizer_step_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`register_step_pre_hook` for all optimizers. These run before each one's own."""
    return _hooks.for_all.register("step_pre", hook)


def register_optimizer_step_post_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`register_step_post_hook` for all optimizers. These run after each one's own."""
    return _hooks.for_all.register("step_post", hook)


def _restored(optimizer: Optimizer, state_dict: dict[str, Any]) -> dict[str, Any]:
    """A copy of `state_dict` in which the optimizer's parameters replace the numbers."""
    saved_groups = copy.deepcopy(state_dict["param_groups"])
    _C._check_group_sizes(
        [len(group["params"]) for group in optimizer.param_groups],
        [len(group["params"]) for group in saved_groups],
    )
    params: dict[int, Tensor] = {}
    for group, saved in zip(optimizer.param_groups, saved_groups, strict=True):
        params.update(zip(saved["params"], group["params"], strict=True))
        saved["params"] = group["params"]
        for name, value in group.items():
            saved.setdefault(name, value)
    state: defaultdict[Tensor, Any] = defaultdict(dict)
    for key, value in state_dict["state"].items():
        if key in params:
            state[params[key]] = _copy_for(params[key], value, optimizer._plait_numbers)
        else:
            state[key] = copy.deepcopy(value)
    return {"state": state, "param_groups": saved_groups}


def _split_names(entries: Any) -> tuple[list[Tensor], list[str]]:
    if isinstance(entries, (set, frozenset)):
        raise TypeError("optimizer: expected parameters in a fixed order, but got a set")
    entries = [entries] if isinstance(entries, Tensor) else list(entries)
    names = [entry[0] for entry in entries if isinstance(entry, tuple)]
    if names and len(names) != len(entries):
        raise ValueError("all optimizer params should be with names, or all without")
    params = [entry[1] for entry in entries] if names else entries
    for param in params:
        if not isinstance(param, Tensor):
            raise TypeError(f"optimizer can only optimize Tensors, but got {type(param).__name__}")
    return params, names


def _copy_for(param: Tensor, value: Any, numbers: tuple[str, ...], name: object = None) -> Any:
    """A deep copy whose tensors are on the parameter's device, and of its floating-point dtype."""
    if isinstance(value, Tensor):
        return _C._copy_state(param, value, name in numbers)
    if isinstance(value, dict):
        return {key: _copy_for(param, item, numbers, key) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_for(param, item, numbers) for item in value)
    return copy.deepcopy(value)


class _NativeOptimizer(Optimizer):
    """An optimizer whose rule is in C++."""

    # The prefix keeps it apart from the attributes of subclasses.
    _plait_rule: ClassVar[_C._UpdateRule]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if isinstance(param_group, dict):
            self._plait_rule.check_group({**self.defaults, **param_group}, is_new=True)
        super().add_param_group(param_group)
        try:
            self._plait_rule.check_params(param_group["params"])
        except ValueError:
            self.param_groups.pop()
            raise

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = None
        if closure is not None:
            with plait.enable_grad():
                loss = closure()
        self._plait_rule.step(self.param_groups, self.state)
        if (traced := _traced_states.get()) is not None:
            traced.append((self, self.state))
        if id(self) not in _stepped:
            _stepped[id(self)] = self
        return loss

    def _plait_restored(self, state_dict: dict[str, Any]) -> dict[str, Any]:
        for group in state_dict["param_groups"]:
            self._plait_rule.check_group(group, is_new=False)
        restored = _restored(self, state_dict)
        for param, state in restored["state"].items():
            if isinstance(param, Tensor):
                self._plait_rule.check_state(param, state)
        return restored


def _has_never_stepped(optimizer: Optimizer) -> bool:
    """False where that is unknown, as it is for a `step` of the user's."""
    return (
        isinstance(optimizer, _NativeOptimizer)
        and type(optimizer).step is _NativeOptimizer.step
        and id(optimizer) not in _stepped
    )
