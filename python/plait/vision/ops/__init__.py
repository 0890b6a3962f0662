"""Boxes, and the layers and losses that vision models are made of."""

from plait.vision.ops import boxes as boxes
from plait.vision.ops import misc as misc
from plait.vision.ops._losses import *
from plait.vision.ops.boxes import *
from plait.vision.ops.misc import *

# As in torchvision, these two functions hide the modules of their names.
from plait.vision.ops.roi_align import *
from plait.vision.ops.stochastic_depth import *
