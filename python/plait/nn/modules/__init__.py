"""The layers, by family. `plait.nn` shows them all.

Users subclass these, so a private attribute either has PyTorch's name or starts with `_plait_`.
"""

from typing import TYPE_CHECKING

from plait.nn.modules.activation import *
from plait.nn.modules.attention import *
from plait.nn.modules.batchnorm import *
from plait.nn.modules.container import *
from plait.nn.modules.conv import *
from plait.nn.modules.distance import *
from plait.nn.modules.distributed import *
from plait.nn.modules.dropout import *
from plait.nn.modules.embedding import *
from plait.nn.modules.flatten import *
from plait.nn.modules.instancenorm import *
from plait.nn.modules.lazy import *
from plait.nn.modules.linear import *
from plait.nn.modules.loss import *
from plait.nn.modules.margin_loss import *
from plait.nn.modules.module import *
from plait.nn.modules.normalization import *
from plait.nn.modules.padding import *
from plait.nn.modules.patches import *
from plait.nn.modules.pooling import *
from plait.nn.modules.rnn import *
from plait.nn.modules.transformer import *
from plait.nn.modules.upsampling import *

# Keeps the submodules out of `plait.nn`. Type checkers follow the star imports instead.
if not TYPE_CHECKING:
    from plait.nn.modules import utils as utils

    __all__ = [name for name, value in globals().items() if isinstance(value, type)]
