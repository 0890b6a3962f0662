"""`torch.ops.aten`. Libraries use its ops as the keys of tables; calling one raises."""

import functools
from typing import Any

from plait.compat._additions import provide
from plait.compat._lacking import lacking_function
from plait.compat._layout import OPS


@functools.cache
def _overloads() -> dict[str, list[str]]:
    entries = (entry.split(".") for entry in OPS["aten"].split())
    return {name: overloads for name, *overloads in entries}


class _Aten:
    def __getattr__(self, name: str) -> Any:
        if name not in _overloads():
            raise AttributeError(f"torch.ops.aten has no op {name!r}")
        op = lacking_function(path := f"torch.ops.aten.{name}")
        vars(op).update({each: lacking_function(f"{path}.{each}") for each in _overloads()[name]})
        return op


provide("ops.aten", _Aten())
