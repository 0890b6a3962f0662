"""The layers as functions, which take their weights as arguments."""

from plait.nn.functional._activation import *
from plait.nn.functional._attention import *
from plait.nn.functional._distance import *
from plait.nn.functional._dropout import *
from plait.nn.functional._linear import *
from plait.nn.functional._lookup import *
from plait.nn.functional._loss import *
from plait.nn.functional._margin_loss import *
from plait.nn.functional._normalization import *
from plait.nn.functional._pooling import *
from plait.nn.functional._sample_norm import *
from plait.nn.functional._vision import *
