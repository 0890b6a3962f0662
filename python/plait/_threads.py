"""Loads the extension with OpenMP set to share cores well.

By default an idle thread spins for milliseconds, and starves the very thread that it waits for once
loader workers or other programs want the cores too. OpenMP reads its settings only as it is loaded.
"""

import importlib
import os

# Some 50 microseconds, which still spans the gap between two ops.
_SPINS = "3000"


def _load() -> None:
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return
    os.environ["GOMP_SPINCOUNT"] = _SPINS
    try:
        importlib.import_module("plait._C")
    finally:
        del os.environ["GOMP_SPINCOUNT"]


_load()
