"""Reads a pickled dict of plain values and NumPy byte arrays, and runs none of its code."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

from plait._torch_files.numpy_objects import GLOBALS
from plait._torch_files.unpickle import Refused, Unpickler


def _no_state(target: object, _state: object) -> None:
    raise ValueError(f"it sets the state of a {type(target).__name__}")


def _no_persistent_id(_id: object) -> None:
    raise Refused("it refers to an object outside of the file")


def text(value: Any) -> Any:
    """A file that Python 3 saved again can have bytes where the original has strings."""
    return value.decode("latin-1") if isinstance(value, bytes) else value


def read_fields(path: Path, *keys: str) -> list[Any]:
    try:
        # A file object would allocate whatever length the pickle claims, before reading.
        content = io.BytesIO(path.read_bytes())
        loaded = Unpickler(GLOBALS, _no_persistent_id, _no_state).load(content)
        if not isinstance(loaded, dict):
            raise Refused(f"it holds a {type(loaded).__name__}, not a dict")
        if any(isinstance(x, np.ndarray) and x.dtype != np.uint8 for x in loaded.values()):
            raise Refused("it holds an array of something else than bytes")
    except Refused as error:
        raise RuntimeError(f"cannot read {path}: {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise RuntimeError(f"cannot read {path}: it is damaged ({error})") from error
    fields = {text(key): value for key, value in loaded.items()}
    for key in keys:
        if key not in fields:
            raise RuntimeError(f"cannot read {path}: it has no {key!r}")
    return [fields[key] for key in keys]
