"""Datasets that are built by chaining small steps."""

import importlib as _importlib
import typing as _typing

if _typing.TYPE_CHECKING:
    from plait.utils.data.datapipes import iter as iter
    from plait.utils.data.datapipes import map as map
    from plait.utils.data.datapipes import utils as utils
else:

    def __getattr__(name):
        # Few programs need the built-in pipes, so they are imported on first use.
        if name in ("iter", "map", "utils"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
