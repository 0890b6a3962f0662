"""Training on ranks whose inputs differ in number."""

from plait.distributed.algorithms.join import *
