"""Seconds per sample through two worker processes, with Python code in the pipeline.

    compare.py --script worker_rate.py photos:FOLDER small

`photos:FOLDER` is the usual ImageNet pipeline with a transform of the user's, which keeps it off
plait's native path. `small` has many cheap samples, so it times the loader itself.
"""

import sys
from typing import Any

import numpy as np
from loader_rate import T, framework, photos, report
from PIL import ImageOps


class Small:
    """Shifts and flips 32 x 32 arrays."""

    def __init__(self) -> None:
        self.images = np.random.default_rng(0).random((5000, 3, 40, 40), np.float32)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        top, left = np.random.randint(9, size=2)
        crop = self.images[index, :, top : top + 32, left : left + 32]
        return framework.from_numpy(crop[..., ::-1].copy()), index % 10

    def __len__(self) -> int:
        return len(self.images)


if __name__ == "__main__":
    name, _, folder = sys.argv[2].partition(":")
    datasets = {"photos": lambda: photos(folder, T.Lambda(ImageOps.mirror)), "small": Small}
    report(datasets[name](), epochs=8)
