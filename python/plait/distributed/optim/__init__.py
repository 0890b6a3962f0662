"""Optimizers that share their work out among ranks."""

from plait.distributed.optim.zero_redundancy_optimizer import *
