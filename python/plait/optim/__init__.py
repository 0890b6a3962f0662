"""Optimizers."""

from plait.optim import lr_scheduler, swa_utils
from plait.optim.adam import Adam, AdamW
from plait.optim.adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
from plait.optim.lbfgs import LBFGS
from plait.optim.optimizer import Optimizer
from plait.optim.sgd import SGD
from plait.optim.specialized import ASGD, Adafactor, Muon, Rprop, SparseAdam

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
