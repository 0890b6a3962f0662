"""Tools around training."""

import importlib as _importlib
import typing as _typing

from plait.utils import checkpoint, dlpack, hooks

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

if _typing.TYPE_CHECKING:
    from plait.utils import data
else:

    def __getattr__(name):
        # It would be a fifth of the time that importing plait takes.
        if name == "data":
            return _importlib.import_module(f"{__name__}.data")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
