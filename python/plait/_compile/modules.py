"""What `plait.compile` returns for a module."""

import types
from typing import Any, cast

from plait import _C
from plait._compile.entry import _restore
from plait.nn.modules.module import Module

_read = object.__getattribute__
_set_type = vars(object)["__class__"].__set__


class _Face:
    """A second face of a module: an instance of a subclass, with the very same attributes.

    Lazy layers and parametrizations change a module's class, which the face then follows.
    """

    __slots__ = ("_orig_mod", "_plait_call", "_plait_settings")
    _orig_mod: Module
    _plait_call: Any
    _plait_settings: tuple[bool, int]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _read(self, "_plait_call")(*args, **kwargs)

    def __getattribute__(self, name: str) -> Any:
        kind = type(_read(self, "_orig_mod"))
        if kind is not type(self).__bases__[1]:
            _set_type(self, _face_type(kind))
        return super().__getattribute__(name)

    @property
    def __class__(self) -> type:
        return type(self._orig_mod)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        self._orig_mod.__class__ = kind

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _restore, (self._orig_mod, *self._plait_settings)


def _face_type(kind: type[Module]) -> type:
    members = {
        "__module__": kind.__module__,
        # Methods such as a slice's make more instances, which are to be plain ones.
        "__new__": lambda _, *args, **kwargs: kind(*args, **kwargs),
    }
    return types.new_class(kind.__name__, (_Face, kind), {}, lambda body: body.update(members))


@_restore.register
def compiled_module(module: Module, fullgraph: bool, cache_size: int) -> Module:
    module = module._orig_mod if isinstance(module, _Face) else module
    face: object = object.__new__(_face_type(type(module)))
    object.__setattr__(face, "_orig_mod", module)
    object.__setattr__(face, "__dict__", vars(module))
    object.__setattr__(face, "_plait_call", _C._Compiled(module, fullgraph, cache_size))
    object.__setattr__(face, "_plait_settings", (fullgraph, cache_size))
    return cast(Module, face)
