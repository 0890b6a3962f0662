"""Dense layers, convolutions and one-hot encoding, which need no Python around them."""

from plait import _C
from plait._C import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d

__all__ = [
    "bilinear",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "linear",
    "one_hot",
]

bilinear = _C.bilinear
linear = _C._linear
one_hot = _C._one_hot
