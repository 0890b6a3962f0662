"""Transforms as objects. An image is Pillow's, or a tensor of shape (..., C, H, W).

The random ones draw from plait's default generator, once for a whole batch.
"""

import importlib as _importlib
import typing as _typing

from plait.vision.transforms import autoaugment as autoaugment
from plait.vision.transforms import functional as functional
from plait.vision.transforms import transforms as transforms
from plait.vision.transforms.autoaugment import *
from plait.vision.transforms.transforms import *

if _typing.TYPE_CHECKING:
    from plait.vision.transforms import v2 as v2
else:

    def __getattr__(name):
        if name == "v2":
            return _importlib.import_module(f"{__name__}.v2")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
