"""Transforms as objects. An image is Pillow's, or a tensor of shape (..., C, H, W).

The random ones draw from plait's default generator, once for a whole batch.
"""

from plait.vision.transforms import functional as functional
from plait.vision.transforms._color import *
from plait.vision.transforms._compose import *
from plait.vision.transforms._convert import *
from plait.vision.transforms._geometry import *
from plait.vision.transforms._policies import *
from plait.vision.transforms._warp import *
from plait.vision.transforms.functional import InterpolationMode as InterpolationMode
