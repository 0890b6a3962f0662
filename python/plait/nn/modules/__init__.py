"""The layers, by family. `plait.nn` shows them all."""

from plait.nn.modules.activation import *
from plait.nn.modules.batchnorm import *
from plait.nn.modules.container import *
from plait.nn.modules.conv import *
from plait.nn.modules.dropout import *
from plait.nn.modules.flatten import *
from plait.nn.modules.linear import *
from plait.nn.modules.loss import *
from plait.nn.modules.module import *
from plait.nn.modules.pooling import *
