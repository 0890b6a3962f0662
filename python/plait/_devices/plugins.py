"""Loading plug-ins, and what happens where they lack a kernel."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, Literal, get_args

import plait
from plait import _C
from plait._C import Tensor

if TYPE_CHECKING:
    from plait._devices.module import DeviceModule

Policy = Literal["warn", "allow", "error"]

_SHIPPED = ("cuda", "opencl")
_modules: dict[str, DeviceModule] = {}


def load_device(path: str | os.PathLike[str]) -> DeviceModule:
    """Loads a device's plug-in, and returns the module with its functions.

    If the device is called `npu`, that module is `plait.npu`, and there are also `Tensor.npu()`,
    `Tensor.is_npu` and `Module.npu()`, as far as those names are free.
    """
    from plait._devices.module import DeviceModule

    name = _C._load_device(os.fsencode(path)).type
    if name not in _modules:
        _modules[name] = DeviceModule(name)
        if name not in _SHIPPED:
            _add_names(name, _modules[name])
    return _modules[name]


def _add_names(name: str, module: DeviceModule) -> None:
    def move_tensor(
        self: Tensor, device: Any = None, non_blocking: bool = False, **format: Any
    ) -> Tensor:
        return self.to(module._device(device), non_blocking=non_blocking, **format)

    def move_module(self: plait.nn.Module, device: Any = None) -> plait.nn.Module:
        return self.to(module._device(device))

    def is_there(self: Tensor) -> bool:
        return self.device.type == _C.device(name).type

    if name == "mps" or not hasattr(plait, name):
        sys.modules[module.__name__] = module
        setattr(plait, name, module)
    for owner, key, value in (
        (Tensor, name, move_tensor),
        (Tensor, f"is_{name}", property(is_there)),
        (plait.nn.Module, name, move_module),
    ):
        if not hasattr(owner, key):
            setattr(owner, key, value)


def set_cpu_fallback(policy: Policy) -> None:
    """Says what happens where a device can neither run an op nor decompose it.

    "warn" runs it on the CPU with one warning for each op, "allow" does so silently, and "error"
    raises NotImplementedError. `cpu_fallbacks` counts the runs.
    """
    if policy not in get_args(Policy):
        raise ValueError(
            f"set_cpu_fallback: expected one of {get_args(Policy)}, but got {policy!r}"
        )
    _C._set_cpu_fallback(get_args(Policy).index(policy))


def get_cpu_fallback() -> Policy:
    """What `set_cpu_fallback` was last given; at first "warn"."""
    policy: Policy = get_args(Policy)[_C._cpu_fallback()]
    return policy


class DeviceSetup:
    """Unpickling it gives another process the plug-ins, aliases and fallback policy of this one."""

    def __reduce__(self) -> tuple[Any, ...]:
        kinds = _C._device_kinds()
        paths = [os.fsdecode(path) for name, _, path in kinds if path and name not in _SHIPPED]
        aliases = {name: target for name, target, _ in kinds if name != target}
        return _set_up, (paths, aliases, get_cpu_fallback())


def _set_up(paths: list[str], aliases: dict[str, str], policy: Policy) -> None:
    for path in paths:
        load_device(path)
    for name, target in aliases.items():
        _C.alias_device(name, target)
    set_cpu_fallback(policy)
