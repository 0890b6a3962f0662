"""Collectives that autograd follows."""

from plait.distributed.nn import functional as functional
from plait.distributed.nn.functional import *
