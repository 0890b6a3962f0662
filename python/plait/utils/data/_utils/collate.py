"""The parts from which a custom `collate_fn` is built."""

import re
from typing import Any

from plait.utils.data import _collate
from plait.utils.data._collate import (
    collate,
    collate_float_fn,
    collate_int_fn,
    collate_numpy_array_fn,
    collate_numpy_scalar_fn,
    collate_str_fn,
    collate_tensor_fn,
    default_collate,
    default_convert,
)

__all__ = [
    "collate",
    "collate_float_fn",
    "collate_int_fn",
    "collate_numpy_array_fn",
    "collate_numpy_scalar_fn",
    "collate_str_fn",
    "collate_tensor_fn",
    "default_collate",
    "default_collate_err_msg_format",
    "default_collate_fn_map",
    "default_convert",
    "np_str_obj_array_pattern",
]

default_collate_err_msg_format = _collate.UNSUPPORTED
np_str_obj_array_pattern = re.compile("[SaUO]")
default_collate_fn_map: _collate.Rules


def __getattr__(name: str) -> Any:
    # The map's keys include NumPy's types, so it is made on first use.
    if name == "default_collate_fn_map":
        return _collate.default_rules()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
