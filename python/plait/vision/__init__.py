"""Image datasets, transforms, files and models, with torchvision's names."""

from plait.vision import datasets, io, models, transforms, utils

__all__ = ["datasets", "io", "models", "transforms", "utils"]
