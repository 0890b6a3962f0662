"""`torch.save` and `torch.load`, which use PyTorch's format and can hold any object."""

import contextlib
import functools
import os
import pickle
import types
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, BinaryIO, cast

import plait
from plait import serialization
from plait._torch_files import objects, reader, writer
from plait._torch_files.unpickle import Class, NeedsCode, NeedsName, Unpickler
from plait.compat._additions import at, provide
from plait.compat._torch import rebuilding
from plait.compat._torch.layer_states import pytorchs_state
from plait.serialization import _File, _MapLocation

_PROTOCOL = provide("serialization.DEFAULT_PROTOCOL", 2)
provide("serialization.FILE_LIKE types.FileLike", _File)
provide("serialization.MAP_LOCATION", _MapLocation)

#: Classes and functions, each alone or in a pair with the name that pickles know it by.
_safe: list[Any] = []


class _ObjectPickling(writer.Pickling):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, plait.nn.Module) and (more := pytorchs_state(value)):
            rebuild, arguments, state, *rest = cast(Any, value.__reduce_ex__(_PROTOCOL))
            return rebuild, arguments, more | state if isinstance(state, dict) else state, *rest
        if (reduced := super().reducer_override(value)) is not NotImplemented:
            return reduced
        inherited = getattr(super(writer.Pickling, self), "reducer_override", None)
        return NotImplemented if inherited is None else inherited(value)


@at("serialization.save save")
def _save(
    obj: object,
    f: _File,
    pickle_module: Any = pickle,
    pickle_protocol: int = _PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes any object that can be pickled. A file at the path is replaced atomically."""
    kind = types.new_class("Pickler", (_ObjectPickling, pickle_module.Pickler))
    pieces = writer.pieces(
        obj,
        lambda file: kind(file, pickle_protocol, rebuilding.resolve),
        _use_new_zipfile_serialization,
    )
    serialization._write_pieces(pieces, f)


def _name_of(entry: Any) -> str:
    return entry[1] if isinstance(entry, tuple) else f"{entry.__module__}.{entry.__qualname__}"


class _TrustingUnpickler(Unpickler):
    """Builds plain data, and calls only what the program has declared safe."""

    def __init__(self, load_storage: Callable[[Any], Any]) -> None:
        trusted = {_name_of(each): each[0] if isinstance(each, tuple) else each for each in _safe}
        own = {k: v for k, v in objects.GLOBALS.items() if not (k in trusted and type(v) is Class)}
        names = trusted | own
        names["torch.Tensor"] = plait.Tensor
        names["torch._tensor._rebuild_from_type_v2"] = self._subclass
        super().__init__(names, load_storage, self._set_state)
        self._trusted = {id(value) for value in trusted.values()}
        self._callable = {id(value) for value in names.values()} - {id(plait.Tensor)}

    def _is_trusted(self, value: object) -> bool:
        return id(value) in self._trusted or id(type(value)) in self._trusted

    def _checked_data(self, values: list[Any]) -> list[Any]:
        super()._checked_data([value for value in values if not self._is_trusted(value)])
        return values

    def _call(self, opcode: str, function: Any, arguments: tuple[Any, ...]) -> Any:
        if id(function) not in self._callable:
            raise NeedsCode(f"it calls a {type(function).__name__}")
        if opcode == "NEWOBJ" and id(function) in self._trusted:
            return function.__new__(function, *arguments)
        return function(*arguments)

    def _subclass(self, rebuild: Any, kind: Any, arguments: Any, state: Any) -> Any:
        if not (isinstance(kind, type) and issubclass(kind, plait.Tensor)):
            raise ValueError("the class of a tensor is no tensor class")
        make = functools.partial(self._call, "REDUCE", rebuild)
        if kind is plait.Tensor:
            objects.set_attributes(tensor := make(arguments), state)
            return tensor
        return rebuilding.rebuild_subclass(make, kind, (arguments,), state)

    def _set_state(self, target: object, state: object) -> None:
        is_trusted = id(type(target)) in self._trusted
        (rebuilding.set_state if is_trusted else objects.set_attributes)(target, state)


def _read_weights(file: IO[bytes], name: str, place: reader.Place) -> Any:
    try:
        if not _safe:
            return reader.load(file, name, place)
        with reader.blaming(name, only_refusals=True):
            return reader.load_with(
                lambda main, load_storage: _TrustingUnpickler(load_storage).load(main),
                file,
                name,
                place,
            )
    except RuntimeError as error:
        if not isinstance(cause := error.__cause__, NeedsCode):
            raise
        what = f"it needs {cause.name}" if isinstance(cause, NeedsName) else cause
        raise pickle.UnpicklingError(
            f"Weights only load failed: '{name}' is more than data, as {what}. Loading it runs "
            "code, so do that only if you trust the file: allow what it needs with "
            "torch.serialization.safe_globals, or pass weights_only=False"
        ) from None


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "0").lower() in ("1", "y", "yes", "true")


@at("serialization.load load")
def _load(
    f: _File,
    map_location: _MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads PyTorch's files and plait's. Only `weights_only=False` lets a file run any code."""
    if weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    if weights_only or _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD"):
        if pickle_module is not None:
            raise RuntimeError("load: expected no pickle_module, since weights_only is in force")
        return serialization._load(f, _for_storages(map_location), _read_weights)

    def unpickle(main: BinaryIO, load_storage: Callable[[Any], Any]) -> Any:
        members = {"persistent_load": staticmethod(load_storage)}
        kind = type("Unpickler", ((pickle_module or pickle).Unpickler,), members)
        return kind(main, **{"encoding": "utf-8", **pickle_load_args}).load()

    read = functools.partial(reader.load_with, unpickle)
    return serialization._load(f, _for_storages(map_location), read)


def _for_storages(map_location: _MapLocation) -> _MapLocation:
    """A function is given plait's tensor for a storage, and may return either."""
    if not callable(map_location):
        return map_location
    return lambda values, location: getattr(
        placed := map_location(values, location), "_values", placed
    )


@at("serialization.add_safe_globals")
def _add_safe_globals(safe_globals: Iterable[Any]) -> None:
    _safe.extend(entry for entry in safe_globals if entry not in _safe)


@at("serialization.get_safe_globals")
def _get_safe_globals() -> list[Any]:
    return list(_safe)


@at("serialization.clear_safe_globals")
def _clear_safe_globals() -> None:
    _safe.clear()


@at("serialization.safe_globals")
@contextlib.contextmanager
def _safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    added = [entry for entry in safe_globals if entry not in _safe]
    _add_safe_globals(added)
    try:
        yield
    finally:
        _safe[:] = [entry for entry in _safe if entry not in added]


@at("serialization.get_unsafe_globals_in_checkpoint")
def _unsafe_globals(f: _File) -> list[str]:
    names = serialization._load(f, None, lambda file, name, _: reader.names_in(file, name))
    allowed = {*objects.GLOBALS, *map(_name_of, _safe)}
    return sorted(names - allowed) if isinstance(names, set) else []
