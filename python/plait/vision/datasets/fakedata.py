"""Noise in the form of a dataset, for trying a program without files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait.vision.datasets.vision import Transform, VisionDataset
from plait.vision.transforms.functional import to_pil_image

__all__ = ["FakeData"]


class FakeData(VisionDataset[tuple[Any, Any]]):
    """`size` Pillow images of noise, whose `image_size` is (C, H, W), with random labels.

    A sample depends only on its index plus `random_offset`.
    """

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if not -self.size <= index < self.size:
            raise IndexError(f"FakeData: expected an index below {self.size}, but got {index}")
        generator = plait.Generator().manual_seed(int(index) % self.size + self.random_offset)
        options: dict[str, Any] = {"generator": generator, "device": "cpu"}
        pixels = plait.randint(256, tuple(self.image_size), dtype=plait.uint8, **options)
        label = int(plait.randint(self.num_classes, (), **options))
        return self._plait_transformed(to_pil_image(pixels), label)

    def __len__(self) -> int:
        return self.size
