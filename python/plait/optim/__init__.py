"""Optimizers."""

import importlib as _importlib
import typing as _typing

from plait._gaps import no_attribute as _no_attribute
from plait.optim import lr_scheduler
from plait.optim.adam import Adam, AdamW
from plait.optim.adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
from plait.optim.optimizer import Optimizer
from plait.optim.sgd import SGD

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SparseAdam",
    "lr_scheduler",
    "swa_utils",
]

if _typing.TYPE_CHECKING:
    from plait.optim import swa_utils
    from plait.optim.lbfgs import LBFGS
    from plait.optim.specialized import ASGD, Adafactor, Muon, Rprop, SparseAdam
else:

    def __getattr__(name):
        # Few programs need these, so they are imported on first use.
        if name == "swa_utils":
            return _importlib.import_module(f"{__name__}.swa_utils")
        if name in __all__:
            home = "lbfgs" if name == "LBFGS" else "specialized"
            return getattr(_importlib.import_module(f"{__name__}.{home}"), name)
        raise _no_attribute(__name__, name)

    def __dir__():
        return sorted({*globals(), *__all__})
