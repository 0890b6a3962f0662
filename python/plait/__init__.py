"""A deep-learning framework with a C++20 core and PyTorch's Python API."""

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from plait import _C
from plait._C import *
from plait._size import Size as Size
from plait.autograd.grad_mode import enable_grad as enable_grad
from plait.autograd.grad_mode import no_grad as no_grad
from plait.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from plait.serialization import load as load
from plait.serialization import save as save

# These use the names above while they load.
# isort: split
from plait import autograd as autograd
from plait import cpu as cpu
from plait import nn as nn
from plait import optim as optim
from plait import return_types as return_types
from plait import utils as utils

__version__ = _C._version()

# Pickles and messages name these classes by their public home.
for _type in (_C.Tensor, _C.dtype, _C.device, _C.memory_format, _C.Generator, _C.OutOfMemoryError):
    _type.__module__ = __name__
