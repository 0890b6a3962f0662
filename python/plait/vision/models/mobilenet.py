"""Both versions of MobileNet."""

from plait.vision.models.mobilenetv2 import *
from plait.vision.models.mobilenetv3 import *
