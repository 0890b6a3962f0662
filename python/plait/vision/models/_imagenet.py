"""Describes the files that torchvision publishes for ImageNet's 1,000 classes.

The classes' names come from ImageNet (Russakovsky et al., arXiv:1409.0575), which took them from
Princeton's WordNet. They are spelled as torchvision spells them.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from plait.vision.models._api import Weights
from plait.vision.transforms import InterpolationMode
from plait.vision.transforms._presets import ImageClassification

_FOLDER = "https://download.pytorch.org/models/"

CATEGORIES = Path(__file__).with_name("_imagenet_categories.txt").read_text("utf-8").splitlines()


def imagenet(
    file: str,
    resize: int = 256,
    crop: int = 224,
    interpolation: str = "bilinear",
    *,
    min_size: int = 1,
    categories: list[str] | None = CATEGORIES,
    **statistics: Any,
) -> Weights:
    preset = functools.partial(
        ImageClassification,
        crop_size=crop,
        resize_size=resize,
        interpolation=InterpolationMode(interpolation),
        **statistics,
    )
    meta = {"categories": categories, "min_size": (min_size, min_size)}
    return Weights(f"{_FOLDER}{file}.pth", preset, meta)
