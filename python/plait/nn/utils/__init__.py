"""Tools for the parameters and gradients of modules."""

from plait.nn.utils import rnn as rnn
from plait.nn.utils._reparametrize import *
from plait.nn.utils.clip_grad import *
from plait.nn.utils.convert_parameters import *
