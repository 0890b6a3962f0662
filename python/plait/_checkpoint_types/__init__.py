"""Python's types that a checkpoint holds as a name, a plain value and details.

docs/checkpoints.md lists them. A name only ever selects one of the functions here.
"""

import os
import sys
from typing import Any

from plait._C import Tensor
from plait._checkpoint_types import standard
from plait._checkpoint_types.standard import Parts


class Saver:
    """Takes apart the objects of one checkpoint."""

    def __init__(self) -> None:
        # An array that appears again is stored once. Holding it keeps its id from being reused.
        self._arrays: dict[int, tuple[object, Parts | str]] = {}

    def __call__(self, obj: Any) -> Parts | str:
        """The parts, or the reason why there are none."""
        numpy = sys.modules.get("numpy")
        if numpy is None or not any(
            base.__module__.partition(".")[0] == "numpy" for base in type(obj).__mro__
        ):
            return standard.take_apart(obj)
        from plait._checkpoint_types import arrays

        if not isinstance(obj, numpy.ndarray):
            return arrays.take_apart(obj)
        if id(obj) not in self._arrays:
            self._arrays[id(obj)] = obj, arrays.take_apart(obj)
        return self._arrays[id(obj)][1]


class Loader:
    """Puts together the objects of one checkpoint."""

    def __init__(self) -> None:
        # A tensor that appears again gives the same array or Parameter again.
        self._made: dict[tuple[str, int], tuple[object, object]] = {}

    def __call__(self, file: str | bytes, name: str, value: Any, details: Any) -> Any:
        key = name, id(value)
        if key in self._made:
            return self._made[key][1]
        makers = standard.MAKERS
        if name.startswith("numpy."):
            from plait._checkpoint_types import arrays

            makers = arrays.MAKERS
        if name not in makers:
            raise RuntimeError(
                f"load: '{os.fsdecode(file)}' holds the unknown type {name!r:.100}; a newer plait "
                "wrote it, or it is corrupt"
            )
        try:
            made = makers[name](value, details)
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
            raise RuntimeError(
                f"load: '{os.fsdecode(file)}' is corrupt: it holds a malformed {name} "
                f"({error!s:.200})"
            ) from error
        if isinstance(value, Tensor):
            self._made[key] = value, made
        return made
