"""Runs a model on arrays that are larger than memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from plait import _C

if TYPE_CHECKING:
    from plait._tiled.function import TiledFunction


def tiled(
    model: Callable[..., Any],
    *,
    memory: int | float | str = "500MB",
    device: _C.device | str | None = None,
    progress: bool = True,
) -> TiledFunction:
    """Makes a module or a function run on arrays that are larger than memory, one tile at a time.

    The result is that of the whole arrays, without gradients. A call takes any arrays with NumPy's
    slicing, such as memory maps, and uses at most about `memory` beside the model's weights. The
    model gets its inputs on `device`, by default that of a module's parameters, or else the CPU.
    """
    # It needs NumPy, which `import plait` does not load.
    from plait._tiled.function import TiledFunction, in_bytes

    if not callable(model):
        raise TypeError(f"tiled: expected a module or a function, but got {_C._type_of(model)}")
    chosen = None if device is None else _C.device(device)
    return TiledFunction(model, in_bytes(memory), chosen, progress)
