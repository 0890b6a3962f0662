"""Reads a pickled dict of plain values and NumPy byte arrays, and runs none of its code."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

from plait._torch_files.unpickle import Refused, Unpickler


class _Pending:
    """An array or a dtype, which a pickle first makes and then fills."""

    array: np.ndarray | None = None


_BYTE = _Pending()


def _dtype(name: object, *_flags: object) -> _Pending:
    if name != "u1":
        raise Refused("it holds an array of something else than bytes")
    return _BYTE


def _as_bytes(data: Any, _encoding: object = None) -> Any:
    # Python 2 wrote bytes as strings, which arrive as Latin-1.
    return data.encode("latin-1") if isinstance(data, str) else data


def _array(data: Any, dtype: object, shape: Any, order: Any) -> np.ndarray:
    if dtype is not _BYTE:
        raise ValueError("an array has no dtype")
    return np.frombuffer(_as_bytes(data), np.uint8).reshape(shape, order=order)


def _fill(target: object, state: Any) -> None:
    if not isinstance(target, _Pending):
        raise ValueError(f"it sets the state of a {type(target).__name__}")
    if target is not _BYTE:
        _version, shape, dtype, is_fortran, data = state
        target.array = _array(data, dtype, shape, "F" if is_fortran else "C")


def _no_persistent_id(_id: object) -> None:
    raise Refused("it refers to an object outside of the file")


_NAMES: dict[str, Any] = {"numpy.ndarray": None, "numpy.dtype": _dtype, "_codecs.encode": _as_bytes}
for _core in ("numpy.core", "numpy._core"):
    _NAMES[f"{_core}.multiarray._reconstruct"] = lambda *_: _Pending()
    _NAMES[f"{_core}.numeric._frombuffer"] = _array


def text(value: Any) -> Any:
    """A file that Python 3 saved again can have bytes where the original has strings."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


def read_fields(path: Path, *keys: str) -> list[Any]:
    try:
        # A file object would allocate whatever length the pickle claims, before reading.
        loaded = Unpickler(_NAMES, _no_persistent_id, _fill).load(io.BytesIO(path.read_bytes()))
        if not isinstance(loaded, dict):
            raise Refused(f"it holds a {type(loaded).__name__}, not a dict")
    except Refused as error:
        raise RuntimeError(f"cannot read {path}: {error}") from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise RuntimeError(f"cannot read {path}: it is damaged ({error})") from error
    fields = {text(key): value for key, value in loaded.items()}
    for key in keys:
        if key not in fields:
            raise RuntimeError(f"cannot read {path}: it has no {key!r}")
    values = [fields[key] for key in keys]
    return [value.array if isinstance(value, _Pending) else value for value in values]
