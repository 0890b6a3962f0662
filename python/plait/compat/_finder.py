"""Makes each module of `torch` and `torchvision` when it is imported.

One has the names of plait's module at the same place, then those that `_layout.json` lists for it,
and then compat's additions. plait's own modules gain nothing.
"""

import functools
import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import pkgutil
import sys
import types
from collections.abc import Sequence
from typing import Any

import plait
from plait._gaps import no_attribute, reason_for
from plait.compat import _torch
from plait.compat._additions import ADDITIONS, rename_all
from plait.compat._lacking import name_in, stand_in
from plait.compat._layout import HOMES, LACKING, MOVED

_ROOTS = {"torch": "plait", "torchvision": "plait.vision"}
#: plait's packages that are no part of `torch`.
_HIDDEN = ("torch.compat", "torch.demo", "torch.run", "torch.vision", "torch.__main__")
_DEFINITIONS = (type, types.FunctionType, type(plait.add), type(plait.einsum))
#: A module's own, which the import system sets.
_IDENTITY = (
    "__name__",
    "__spec__",
    "__loader__",
    "__package__",
    "__path__",
    "__getattr__",
    "__dir__",
)


def _counterpart(name: str) -> str | None:
    """The name of plait's module at the same place, if there is one."""
    root, dot, rest = name.partition(".")
    own = _ROOTS[root] + dot + rest
    if own in sys.modules or not dot:
        return None if name in _HIDDEN else own
    parent = _counterpart(name.rpartition(".")[0])
    if (
        parent is None
        or name in _HIDDEN
        or not hasattr(importlib.import_module(parent), "__path__")
    ):
        return None
    return own if importlib.util.find_spec(own) else None


def _listed() -> set[str]:
    """The modules that compat or the layout fills, with the packages above them."""
    names = (name.split(".") for name in (*ADDITIONS, *MOVED, *LACKING))
    return {".".join(parts[:end]) for parts in names for end in range(1, len(parts) + 1)}


_LISTED = _listed()


def _exists(name: str) -> bool:
    return name in _LISTED or _counterpart(name) is not None


def _rename(value: Any) -> None:
    """Gives one of plait's classes or functions the module that PyTorch's has."""
    if not isinstance(value, _DEFINITIONS):
        return
    own = value.__module__
    if not f"{own}.".startswith("plait.") or own == "plait._pickling":
        return
    home = HOMES.get(f"{own}.{value.__qualname__}")
    if home is None:
        root = "torchvision" if f"{own}.".startswith("plait.vision.") else "torch"
        home = root + own.removeprefix(_ROOTS[root])
        if not _exists(home):
            return
    try:
        value.__module__ = home
    except (AttributeError, TypeError):
        return  # a type of the extension that cannot change


class _Facade(types.ModuleType):
    """Patching one of its names patches plait's too, where plait's own code looks it up."""

    def __setattr__(self, name: str, value: Any) -> None:
        namespace = vars(self)
        is_taken = not isinstance(namespace.get(name, value), _Facade)
        if isinstance(value, _Facade) and (is_taken or name in _deferred(self.__name__)):
            return  # a function with the name of its module, such as `autograd.gradcheck`
        source = namespace.get("__plait__")
        if source is not None and name in namespace and vars(source).get(name) is namespace[name]:
            setattr(source, name, value)
        namespace[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle does this by itself only for a module of the plain type."""
        return importlib.import_module, (self.__name__,)


@functools.cache
def _deferred(module: str) -> dict[str, str]:
    """The layout's entries for a module, by name."""
    lacking = {name_in(entry): entry for entry in LACKING.get(module, "").split()}
    return lacking | MOVED.get(module, {})


def _look_up(module: _Facade, name: str) -> Any:
    """For what is made on first use: the layout's names, submodules, and plait's own late names."""
    path, source = f"{module.__name__}.{name}", vars(module).get("__plait__")
    if (entry := _deferred(module.__name__).get(name)) is not None:
        is_moved = name in MOVED.get(module.__name__, ())
        value = pkgutil.resolve_name(entry) if is_moved else stand_in(module.__name__, entry)
        vars(module)[name] = value
    elif path in _LISTED or (name.isidentifier() and name[:2] != "__" and _exists(path)):
        value = importlib.import_module(path)
    elif name.startswith("__") or path in _HIDDEN or not hasattr(source, name):
        raise no_attribute(module.__name__, name)
    else:
        value = getattr(source, name)
    _rename(value)
    return value


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        root, _, rest = fullname.partition(".")
        if root not in _ROOTS:
            return None
        if fullname == "torch.distributed.run.__main__":
            return importlib.util.spec_from_file_location(
                fullname, sys.modules["plait.run"].__file__
            )
        if _exists(fullname):
            return importlib.machinery.ModuleSpec(fullname, self, origin=__file__, is_package=True)
        if root == "torch" and (reason := reason_for(rest)):
            raise ModuleNotFoundError(f"plait lacks {fullname}. {reason}", name=fullname)
        return None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return _Facade(spec.name)

    def exec_module(self, module: Any) -> None:
        name, namespace = module.__name__, vars(module)
        own = _counterpart(name)
        source = importlib.import_module(own) if own else None
        if type(source) not in (types.ModuleType, type(None)):
            # Its attributes are properties, which a copy would lose.
            vars(source).update(ADDITIONS.get(name, {}))
            sys.modules[name] = source  # type: ignore[assignment]
            return
        namespace.update(
            __file__=__file__,
            __getattr__=lambda key: _look_up(module, key),
            __dir__=lambda: sorted(
                {*namespace, *_deferred(name), *(dir(source) if source else ())}
            ),
        )
        submodules = []
        for key, value in vars(source).items() if source else ():
            if isinstance(value, types.ModuleType) and value.__name__ == f"{own}.{key}":
                submodules.append(key)
            elif key not in _IDENTITY:
                namespace[key] = value
        namespace["__plait__"] = source
        for value in list(namespace.values()):
            _rename(value)
        added = ADDITIONS.get(name, {})
        namespace.update(added)
        shown = {*namespace.get("__all__", [*namespace, *submodules]), *added, *_deferred(name)}
        namespace["__all__"] = sorted(key for key in shown if not key.startswith("_"))
        # So that their classes are renamed, whoever makes an instance.
        for key in submodules:
            if not key.startswith("_") and _exists(f"{name}.{key}"):
                importlib.import_module(f"{name}.{key}")


FINDER = _Finder()


def install() -> None:
    sys.meta_path.insert(0, FINDER)
    rename_all()
    _torch.extend_classes()
    # This renames plait's classes, before any is printed or pickled.
    importlib.import_module("torch")
