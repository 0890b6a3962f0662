"""Constructs a module without the work of initializing it."""

from __future__ import annotations

from typing import Any, TypeVar

from plait.nn.modules.module import Module

__all__ = ["skip_init"]

M = TypeVar("M", bound=Module)


def skip_init(module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """`module_cls(*args, **kwargs)`, whose values are yet to be set. It must take a `device`."""
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init: expected a subclass of Module, but got {module_cls!r}")
    without_memory = module_cls(*args, **{**kwargs, "device": "meta"})
    return without_memory.to_empty(device=kwargs.get("device") or "cpu")
