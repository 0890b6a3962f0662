"""Tools for the parameters and gradients of modules."""

import importlib as _importlib
import typing as _typing

from plait.nn.utils import rnn as rnn
from plait.nn.utils._reparametrize import *
from plait.nn.utils.clip_grad import *
from plait.nn.utils.convert_parameters import *
from plait.nn.utils.fusion import *
from plait.nn.utils.init import *

if _typing.TYPE_CHECKING:
    from plait.nn.utils import parametrizations as parametrizations
    from plait.nn.utils import parametrize as parametrize
    from plait.nn.utils import prune as prune
else:
    # Few programs need these, so they are imported on first use.
    _ON_DEMAND = ("parametrizations", "parametrize", "prune")

    def __getattr__(name):
        if name in _ON_DEMAND:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *_ON_DEMAND})
