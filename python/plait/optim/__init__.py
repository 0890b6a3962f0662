"""Optimizers."""

from plait.optim.adam import Adam, AdamW
from plait.optim.optimizer import Optimizer
from plait.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
