"""Transforms that change the images, videos, masks and boxes of a sample together.

A sample is any nesting of tuples, lists and dicts; `tv_tensors` says what each tensor in it holds.
"""

from plait.vision.transforms.autoaugment import AutoAugmentPolicy as AutoAugmentPolicy
from plait.vision.transforms.functional import InterpolationMode as InterpolationMode
from plait.vision.transforms.v2 import functional as functional
from plait.vision.transforms.v2._boxes import *
from plait.vision.transforms.v2._color import *
from plait.vision.transforms.v2._compose import *
from plait.vision.transforms.v2._convert import *
from plait.vision.transforms.v2._geometry import *
from plait.vision.transforms.v2._mixing import *
from plait.vision.transforms.v2._policies import *
from plait.vision.transforms.v2._queries import *
from plait.vision.transforms.v2._random_sizes import *
from plait.vision.transforms.v2._transform import *
from plait.vision.transforms.v2._warp import *
