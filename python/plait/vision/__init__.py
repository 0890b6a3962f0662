"""Image datasets, transforms, files, ops and models, with torchvision's names."""

import importlib as _importlib
import typing as _typing

from plait.vision import datasets, io, transforms, utils

__all__ = ["datasets", "io", "models", "ops", "transforms", "tv_tensors", "utils"]

if _typing.TYPE_CHECKING:
    from plait.vision import models, ops, tv_tensors
else:

    def __getattr__(name):
        # Every spawned worker of a loader imports this package, and most need none of these.
        if name in ("models", "ops", "tv_tensors"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
