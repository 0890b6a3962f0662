"""Transforms as functions. An image is Pillow's, or a tensor of shape (..., C, H, W)."""

from plait.vision.transforms.functional._color import *
from plait.vision.transforms.functional._convert import *
from plait.vision.transforms.functional._geometry import *
from plait.vision.transforms.functional._image import *
from plait.vision.transforms.functional._warp import *
