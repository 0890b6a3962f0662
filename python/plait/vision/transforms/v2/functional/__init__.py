"""Functions that treat an image, a video, a mask or boxes each as its class asks.

A plain tensor counts as an image (..., C, H, W), and so does a Pillow image.
"""

from plait.vision.transforms.functional import InterpolationMode as InterpolationMode
from plait.vision.transforms.functional import pil_to_tensor as pil_to_tensor
from plait.vision.transforms.functional import to_tensor as to_tensor
from plait.vision.transforms.v2.functional._boxes import *
from plait.vision.transforms.v2.functional._color import *
from plait.vision.transforms.v2.functional._convert import *
from plait.vision.transforms.v2.functional._dispatch import *
from plait.vision.transforms.v2.functional._geometry import *
from plait.vision.transforms.v2.functional._sizes import *
from plait.vision.transforms.v2.functional._warp import *
