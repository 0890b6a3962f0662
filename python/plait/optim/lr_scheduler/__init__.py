"""Schedules for an optimizer's learning rates. Call a scheduler's `step` after the optimizer's."""

from plait.optim.lr_scheduler._base import LRScheduler as LRScheduler
from plait.optim.lr_scheduler._combined import *
from plait.optim.lr_scheduler._cycles import *
from plait.optim.lr_scheduler._decay import *
from plait.optim.lr_scheduler._plateau import *

# The older name, which many programs subclass.
_LRScheduler = LRScheduler
