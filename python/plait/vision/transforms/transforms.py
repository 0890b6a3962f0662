"""The classes of `plait.vision.transforms`, in the module where torchvision defines them."""

from plait.vision.transforms._color import *
from plait.vision.transforms._compose import *
from plait.vision.transforms._convert import *
from plait.vision.transforms._geometry import *
from plait.vision.transforms._warp import *
from plait.vision.transforms.functional import InterpolationMode as InterpolationMode
