"""Modules, layers and losses."""

from plait._gaps import explain_gaps as _explain_gaps
from plait.nn import attention as attention
from plait.nn import common_types as common_types
from plait.nn import functional as functional
from plait.nn import init as init
from plait.nn import parallel as parallel
from plait.nn import utils as utils
from plait.nn.modules import *
from plait.nn.parameter import Buffer as Buffer
from plait.nn.parameter import Parameter as Parameter
from plait.nn.parameter import UninitializedBuffer as UninitializedBuffer
from plait.nn.parameter import UninitializedParameter as UninitializedParameter

_explain_gaps(globals())
