"""Image classifiers, with torchvision's layers, initialisation and `state_dict` keys."""

from plait.vision.models.resnet import *
