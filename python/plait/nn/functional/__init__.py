"""The layers as functions, which take their weights as arguments.

Most come straight from their rows in include/plait/ops, through `plait._functional_ops`.
"""

import sys as _sys

from plait._functional_ops import *
from plait._gaps import explain_gaps as _explain_gaps
from plait.nn.functional._activations import *
from plait.nn.functional._dropouts import *
from plait.nn.functional._losses import *
from plait.nn.functional._multi_head import *
from plait.nn.functional._pools import *
from plait.nn.functional._upsampling import *
from plait.overrides._wrapping import make_overridable as _make_overridable

_make_overridable(globals())

# Pickles of version 0.1.0 name these functions by the files that held them.
for _file in (
    "activation",
    "attention",
    "dropout",
    "loss",
    "margin_loss",
    "normalization",
    "pooling",
    "sample_norm",
    "vision",
):
    _sys.modules[f"{__name__}._{_file}"] = _sys.modules[__name__]

_explain_gaps(globals())
