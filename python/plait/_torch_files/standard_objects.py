"""What the globals of Python's standard library stand for."""

import argparse
import pathlib
import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from typing import Any

from plait._checkpoint_types import standard
from plait._checkpoint_types.standard import checked
from plait._torch_files.unpickle import Class, NeedsCode, Pending, checked_keys


def _listed(items: object) -> list[Any]:
    if not isinstance(items, list | tuple):
        raise ValueError(f"a {type(items).__name__} stands where a list should")
    return list(items)


def _ordered_dict(pairs: object = ()) -> OrderedDict[Any, Any]:
    listed = _listed(pairs)
    if not all(isinstance(pair, list | tuple) for pair in listed):
        raise ValueError("the items of an OrderedDict are not pairs")
    checked_keys(key for key, _ in listed)
    return OrderedDict(listed)


def _defaultdict(factory: object = None) -> defaultdict[Any, Any]:
    for kind in standard.FACTORIES.values():
        if factory is GLOBALS[f"{kind.__module__}.{kind.__name__}"]:
            return defaultdict(kind)
    if factory is not None:
        raise NeedsCode("it has a defaultdict that calls a function")
    return defaultdict()


def _path(kind: type[pathlib.PurePath]) -> Callable[..., pathlib.PurePath]:
    return lambda *parts: kind(*(checked(part, str) for part in parts))


_PATHS: dict[str, type[pathlib.PurePath]] = {
    "PosixPath": pathlib.Path,
    "WindowsPath": pathlib.PureWindowsPath,
    "PurePosixPath": pathlib.PurePosixPath,
    "PureWindowsPath": pathlib.PureWindowsPath,
}

GLOBALS: dict[str, Any] = {
    **{f"builtins.{kind.__name__}": Class() for kind in (bool, int, float, str, list, tuple, dict)},
    "builtins.set": lambda items=(): set(checked_keys(_listed(items))),
    "builtins.frozenset": lambda items=(): frozenset(checked_keys(_listed(items))),
    "builtins.bytearray": lambda data=b"": bytearray(checked(data, bytes)),
    "builtins.complex": lambda *parts: standard.MAKERS["complex"](parts, None),
    "builtins.range": lambda *parts: standard.MAKERS["range"](parts, None),
    "builtins.slice": lambda *parts: standard.MAKERS["slice"](parts, None),
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: Counter(dict(dict.items(counts))),
    "collections.defaultdict": _defaultdict,
    "collections.deque": lambda items=(), longest=None: deque(_listed(items), longest),
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    "random.Random": lambda: Pending(lambda state: standard.seeded_random(checked(state, tuple))),
    # Python 3.13 names the second module.
    **{
        f"{module}.{name}": _path(kind)
        for module in ("pathlib", "pathlib._local")
        for name, kind in _PATHS.items()
    },
}
# Protocol 2 uses Python 2's names.
for _old, _new in {"xrange": "range", "long": "int", "unicode": "str"}.items():
    GLOBALS[f"builtins.{_old}"] = GLOBALS[f"builtins.{_new}"]
