"""The base class of layers and models."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import singledispatch
from typing import TYPE_CHECKING, Any, TypeVar

import plait
from plait import Tensor
from plait.nn.modules import _conversion, _hooks, _state
from plait.nn.modules._hooks import GLOBAL_HOOKS, GLOBAL_PRE_HOOKS
from plait.nn.modules._registry import Registry, modules_under
from plait.nn.parameter import Buffer, Parameter, is_lazy
from plait.utils.hooks import RemovableHandle

__all__ = ["Module"]

M = TypeVar("M", bound="Module")
T = TypeVar("T", bound=Tensor)
Entry = TypeVar("Entry")

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOKS = (
    "_forward_pre_hooks",
    "_forward_hooks",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
_HOOK_FLAGS = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)


def _not_implemented(self: Module, *args: Any, **kwargs: Any) -> Any:
    """Computes the module's result. Subclasses define it; callers call the module itself."""
    raise NotImplementedError(
        f'Module [{type(self).__name__}] is missing the required "forward" function'
    )


class Module:
    """A tree of layers. Parameters and modules register themselves when assigned as attributes."""

    training: bool
    # Libraries evaluate a module's annotations, among names of their own.
    if TYPE_CHECKING:
        _parameters: Registry[Parameter | None]
        _buffers: Registry[Tensor | None]
        _modules: Registry[Module | None]
        _non_persistent_buffers_set: set[str]
        _forward_pre_hooks: _hooks.Hooks
        _forward_hooks: _hooks.Hooks
        _forward_pre_hooks_with_kwargs: dict[int, bool]
        _forward_hooks_with_kwargs: dict[int, bool]
        _forward_hooks_always_called: dict[int, bool]
        _backward_pre_hooks: _hooks.Hooks
        _backward_hooks: _hooks.Hooks
        _state_dict_pre_hooks: _hooks.Hooks
        _state_dict_hooks: _hooks.Hooks
        _load_state_dict_pre_hooks: _hooks.Hooks
        _load_state_dict_post_hooks: _hooks.Hooks
    # What `_load_from_state_dict` later finds under "version" in its metadata.
    _version = 1

    #: Whether `__init__` goes on to the next base class, with its arguments.
    call_super_init = False

    _compiled_call_impl: Callable[..., Any] | None = None

    forward: Callable[..., Any] = _not_implemented

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self).update(
            {name: Registry(self) for name in _REGISTRIES},
            training=True,
            _non_persistent_buffers_set=set(),
            **{name: OrderedDict() for name in (*_HOOKS, *_HOOK_FLAGS)},
        )
        if self.call_super_init:
            super().__init__(*args, **kwargs)
        elif args or kwargs:
            raise TypeError(
                f"{type(self).__name__}.__init__(): expected no arguments for Module, but got "
                f"{len(args)} positional ones and the keywords {list(kwargs)}"
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(self, args, kwargs)
        return self._call_impl(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward` between the hooks. Subclasses may override it."""
        if (
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or GLOBAL_HOOKS
            or GLOBAL_PRE_HOOKS
        ):
            return _hooks.call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def compile(self, **options: Any) -> None:
        """Has later calls of this very module fuse their kernels; see `plait.compile`."""
        # Unlike a bound method, this holds no module, so copies compute with their own weights.
        self._compiled_call_impl = plait.compile(_hooks.call, **options)

    # Registration.

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter. None reserves the name, and is left out of iterators and state."""
        _check_entry(self, "_parameters", "parameter", name, param, Parameter)
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is not learned. It is part of the state dict if `persistent`."""
        _check_entry(self, "_buffers", "buffer", name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Adds a child."""
        _check_entry(self, "_modules", "child module", name, module, Module)
        self._modules[name] = module

    def register_module(self, name: str, module: Module | None) -> None:
        """The same as `add_module`."""
        self.add_module(name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter) or name in attributes.get("_parameters", ()):
            if name not in attributes.get("_parameters", ()) and name in attributes:
                delattr(self, name)
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            if name not in attributes.get("_modules", ()):
                if "_modules" not in attributes:
                    raise AttributeError("cannot assign a module before Module.__init__() call")
                if name in attributes:
                    delattr(self, name)
            else:
                _check_entry(self, "_modules", "child module", name, value, Module)
            # Unlike `add_module`, this may shadow an attribute of the class.
            self._modules[name] = value
        elif isinstance(value, Buffer):
            if name not in attributes.get("_buffers", ()) and name in attributes:
                delattr(self, name)
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES and name in attributes:
            # The old one stays whole, for whoever keeps it or shares it.
            for entry in attributes[name]:
                attributes.pop(entry, None)
            attributes[name] = Registry(self, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for registry in _REGISTRIES:
            if name in vars(self).get(registry, ()):
                del vars(self)[registry][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    if TYPE_CHECKING:
        # Registered entries are plain attributes. Defining this would slow down every read.
        def __getattr__(self, name: str) -> Any: ...

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self).copy()
        for registry in _REGISTRIES:
            state[registry] = dict(state.get(registry, {}))
            for name, entry in state[registry].items():
                if name in state and state[name] is entry:
                    del state[name]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        registries = {name: Registry(self, state[name]) for name in _REGISTRIES}
        # Older pickles lack some of the hooks' dicts.
        hooks: dict[str, Any] = {name: OrderedDict() for name in (*_HOOKS, *_HOOK_FLAGS)}
        vars(self).update(hooks | state | registries)
        vars(self).setdefault("_non_persistent_buffers_set", set())
        for name in _HOOKS:
            _hooks.migrate(self, name)

    # The tree.

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct children, each once, with their names."""
        seen = set()
        for name, child in self._modules.items():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The direct children, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, T | None]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, T]]:
        modules: Iterable[tuple[str, Module]] = [(prefix, self)]
        if recurse:
            modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        seen = set()
        for path, module in modules:
            for name, tensor in get_members_fn(module):
                if tensor is not None and tensor not in seen:
                    if remove_duplicate:
                        seen.add(tensor)
                    yield _join(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths. A tied one comes once, under its first path."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, each once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted paths."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, each once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path."""
        module = self
        for name in target.split(".") if target else ():
            module = _lookup(module, module._modules, "child module", name)
        return module

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Puts `module` at a dotted path. With `strict`, there must be one there already."""
        if not target or not isinstance(module, Module):
            raise ValueError(
                f"set_submodule: expected a path and a Module, but got '{target}' "
                f"and {type(module).__name__}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if strict or hasattr(parent, name):
            parent.get_submodule(name)
        setattr(parent, name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        path, _, name = target.rpartition(".")
        module = self.get_submodule(path)
        return _lookup(module, module._parameters, "parameter", name)

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        path, _, name = target.rpartition(".")
        module = self.get_submodule(path)
        return _lookup(module, module._buffers, "buffer", name)

    def apply(self: M, fn: Callable[[Module], object]) -> M:
        """Calls `fn` on every module of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Training.

    def train(self: M, mode: bool = True) -> M:
        """Sets `training` throughout the tree, which dropout and batch norm obey."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: expected a bool as the mode, but got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self: M) -> M:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self: M, requires_grad: bool = True) -> M:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or fills them with zeros."""
        plait._C._zero_grad(list(self.parameters()), set_to_none)

    # Conversion, in place. None of these calls another, since an override of that may call it back.

    def _apply(self: M, fn: _conversion.Conversion, recurse: bool = True) -> M:
        for child in self.children() if recurse else ():
            child._apply(fn)
        _conversion.convert_own_tensors(self, fn)
        return self

    def to(self: M, *args: Any, **kwargs: Any) -> M:
        """Converts parameters and buffers to a device, a dtype, or those of a tensor.

        `dtype` applies to floating-point tensors, and `memory_format` to those of its rank.
        """
        return _conversion.convert_tree(self, _conversion.parse_to(*args, **kwargs))

    def to_empty(self: M, *, device: plait.device | str | None, recurse: bool = True) -> M:
        """Moves to `device` without copying values, as is needed to leave the meta device."""
        return _conversion.convert_tree(self, lambda x: plait.empty_like(x, device=device), recurse)

    def cpu(self: M) -> M:
        """Moves parameters and buffers to the CPU."""
        return _conversion.convert_tree(self, lambda tensor: tensor.cpu())

    def share_memory(self: M) -> M:
        """Moves parameters, their gradients and buffers to where other processes can use them."""
        registries = (r for m in modules_under(self) for r in (m._parameters, m._buffers))
        if any(is_lazy(tensor) for registry in registries for tensor in registry.values()):
            raise RuntimeError("share_memory: expected a module that has had its first input")
        return _conversion.convert_tree(self, lambda tensor: tensor.share_memory_())

    def cuda(self: M, device: plait.device | str | int | None = None) -> M:
        """Moves all parameters and buffers to the current CUDA device, or another."""
        return _conversion.convert_tree(self, lambda tensor: tensor.cuda(device))

    def opencl(self: M, device: plait.device | str | int | None = None) -> M:
        """Moves all parameters and buffers to the current OpenCL device, or another."""
        return _conversion.convert_tree(self, lambda tensor: tensor.opencl(device))

    def type(self: M, dst_type: object) -> M:
        """Casts all parameters and buffers, whatever their dtypes, as `Tensor.type` does."""
        return _conversion.convert_tree(self, lambda tensor: tensor.type(dst_type))

    def half(self: M) -> M:
        """Casts floating-point parameters and buffers to float16."""
        return _conversion.convert_tree(self, _conversion.of_floats(plait.float16))

    def bfloat16(self: M) -> M:
        """Casts floating-point parameters and buffers to bfloat16."""
        return _conversion.convert_tree(self, _conversion.of_floats(plait.bfloat16))

    def float(self: M) -> M:
        """Casts floating-point parameters and buffers to float32."""
        return _conversion.convert_tree(self, _conversion.of_floats(plait.float32))

    def double(self: M) -> M:
        """Casts floating-point parameters and buffers to float64."""
        return _conversion.convert_tree(self, _conversion.of_floats(plait.float64))

    # State.

    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        prefix: str = "",
        keep_vars: bool = False,
    ) -> dict[str, Any]:
        """Parameters and persistent buffers by dotted path. They share the module's values."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=path, keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (replacement := hook(self, destination, prefix, metadata)) is not None:
                destination = replacement
        return destination

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        """Adds this module's own state, without its children's. Subclasses may override it."""
        for name, tensor in _state.own_state(self):
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if _state.overrides(self, "get_extra_state"):
            destination[prefix + _state.EXTRA_STATE] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _state.IncompatibleKeys:
        """Copies values in, or with `assign` adopts the tensors. A refused load changes nothing.

        Without `strict`, missing and unexpected keys are returned instead of raised. If a module
        overrides `_load_from_state_dict` or has a post-hook, a refused load may have changed some
        values.
        """
        return _state.load(self, state_dict, strict, assign)

    @_state.overridable
    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Loads this module's own state, and adds what is wrong to the lists.

        Subclasses may override it. Their edits to `state_dict` reach the children.
        """
        load = _state.Load(missing_keys, unexpected_keys, error_msgs)
        load.plan(self, state_dict, prefix, local_metadata, strict)
        load.write()

    @_state.overridable
    def get_extra_state(self) -> Any:
        """Override this, and `set_extra_state`, to put further data in the state dict."""
        raise NotImplementedError(f"{self._get_name()} has no extra state")

    @_state.overridable
    def set_extra_state(self, state: Any) -> None:
        """Receives what `get_extra_state` returned."""
        raise NotImplementedError(f"{self._get_name()} has no extra state")

    # Hooks.

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args)` before `forward`. It may return new arguments.

        With `with_kwargs` it gets `(module, args, kwargs)` and may return `(args, kwargs)`.
        """
        flag = (self._forward_pre_hooks_with_kwargs, with_kwargs)
        return _hooks.register(self._forward_pre_hooks, hook, prepend, flag)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Calls `hook(module, args, output)` after `forward`. It may return a new output.

        With `with_kwargs` it gets `kwargs` after `args`. With `always_call` it also runs when the
        call fails.
        """
        return _hooks.register(
            self._forward_hooks,
            hook,
            prepend,
            (self._forward_hooks_with_kwargs, with_kwargs),
            (self._forward_hooks_always_called, always_call),
        )

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, grad_output)` once the results have their gradients.

        It may return a tuple of others to use in their place.
        """
        return _hooks.register(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)` once the arguments have their gradients.

        It may return a tuple to use in place of `grad_input`. While a module has backward hooks,
        its positional arguments and its results cannot be written to.
        """
        return _hooks.register(self._backward_hooks, hook, prepend)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before `state_dict` reads this module."""
        return _hooks.register(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)`, which may edit the dict."""
        return _hooks.register(self._state_dict_hooks, _hooks.InPlaceHook(hook))

    def _register_state_dict_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Unlike the public one, it may return another dict."""
        return _hooks.register(self._state_dict_hooks, hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, ...)` with the arguments of `_load_from_state_dict`, before that.

        It may edit the dict, which is a copy of the caller's.
        """
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        wrapped = _hooks._WrappedHook(hook, self if with_module else None)
        return _hooks.register(self._load_state_dict_pre_hooks, wrapped)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)` after loading. It may edit the two lists."""
        return _hooks.register(self._load_state_dict_post_hooks, hook)

    # Printing.

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = [f"({name}): {text}" for name, text in _child_reprs(self)]
        if not children and "\n" not in settings:
            return f"{self._get_name()}({settings})"
        body = "\n".join([settings, *children] if settings else children).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"


def register_module_forward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module. It runs before a module's own hooks."""
    return _hooks.register(GLOBAL_PRE_HOOKS, hook)


def register_module_forward_hook(
    hook: Callable[..., Any], *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module. It runs before a module's own hooks."""
    flags = (_hooks.GLOBAL_WITH_KWARGS, with_kwargs), (_hooks.GLOBAL_ALWAYS_CALLED, always_call)
    return _hooks.register(GLOBAL_HOOKS, hook, False, *flags)


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _check_entry(
    module: Module, registry: str, kind: str, name: str, value: object, expected: type
) -> None:
    if registry not in vars(module):
        raise AttributeError(f"cannot assign a {kind} before Module.__init__() call")
    if not isinstance(name, str):
        raise TypeError(f"expected a string as a {kind}'s name, but got {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f'a {kind}\'s name cannot be empty or contain ".", but got "{name}"')
    if name not in vars(module)[registry] and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")
    if not (value is None or isinstance(value, expected)):
        raise TypeError(
            f"cannot assign '{type(value).__name__}' as {kind} '{name}' "
            f"({expected.__name__} or None expected)"
        )


def _lookup(module: Module, registry: Registry[Entry | None], kind: str, name: str) -> Entry:
    entry = registry.get(name)
    if entry is None:
        raise AttributeError(f"{module._get_name()} has no {kind} '{name}'")
    return entry


@singledispatch
def _child_reprs(module: Module) -> list[tuple[str, str]]:
    """The labels and texts under which `repr` shows the children."""
    return [(name, repr(child)) for name, child in module._modules.items()]
