"""Optimizers."""

from plait.optim import lr_scheduler, swa_utils
from plait.optim.adam import Adam, AdamW
from plait.optim.adaptive import Adadelta, Adagrad, Adamax, NAdam, RAdam, RMSprop
from plait.optim.optimizer import Optimizer
from plait.optim.sgd import SGD

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "lr_scheduler",
    "swa_utils",
]
