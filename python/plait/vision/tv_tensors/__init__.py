"""Tensors whose class tells `transforms.v2` what they hold."""

from plait.vision.tv_tensors._base import *
from plait.vision.tv_tensors._boxes import *
from plait.vision.tv_tensors._pixels import *
