"""What `plait.compile` returns for a module."""

import types
from typing import Any, cast

from plait import _C
from plait._compile.entry import _restore
from plait.nn.modules.module import Module


@_restore.register
def compiled_module(module: Module, fullgraph: bool, cache_size: int) -> Module:
    """A second face of `module`: an instance of a subclass, with the very same attributes."""
    module = getattr(module, "_orig_mod", module)
    kind = type(module)

    def call(self: Module, /, *args: Any, **kwargs: Any) -> Any:
        return self._plait_call(*args, **kwargs)

    def reduce(self: Module, protocol: int) -> tuple[Any, ...]:
        return _restore, (self._orig_mod, fullgraph, cache_size)

    members = {
        "__slots__": ("_orig_mod", "_plait_call"),
        "__module__": kind.__module__,
        "__call__": call,
        "__reduce_ex__": reduce,
        # Methods such as a slice's make more instances, which are to be plain ones.
        "__new__": lambda _, *args, **kwargs: kind(*args, **kwargs),
    }
    face: Any = object.__new__(
        types.new_class(kind.__name__, (kind,), {}, lambda body: body.update(members))
    )
    object.__setattr__(face, "__dict__", vars(module))
    object.__setattr__(face, "_orig_mod", module)
    object.__setattr__(face, "_plait_call", _C._Compiled(module, fullgraph, cache_size))
    return cast(Module, face)
