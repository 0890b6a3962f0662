"""Seconds per sample through two worker processes, with Python code in the pipeline.

    compare.py --script worker_rate.py photos:FOLDER small

`photos:FOLDER` is the usual ImageNet pipeline with a transform of the user's, which keeps it off
plait's native path. `small` has many cheap samples, so it times the loader itself.
"""

import importlib
import json
import resource
import sys
import time
from typing import Any

import numpy as np
from PIL import ImageOps

framework = importlib.import_module(sys.argv[1])
vision = importlib.import_module("torchvision" if sys.argv[1] == "torch" else "plait.vision")
T = vision.transforms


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


def photos(folder: str) -> Any:
    normalize = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    steps = [T.RandomResizedCrop(224), T.Lambda(ImageOps.mirror), T.ToTensor(), normalize]
    return vision.datasets.ImageFolder(folder, transform=T.Compose(steps))


def main() -> None:
    name, _, folder = sys.argv[2].partition(":")
    dataset = {"photos": lambda: photos(folder), "small": Small}[name]()
    loader = framework.utils.data.DataLoader(
        dataset, batch_size=32, shuffle=True, num_workers=2, persistent_workers=True
    )
    times = []
    for _ in range(8):
        start = time.perf_counter()
        count = sum(images.shape[0] for images, _ in loader)
        times.append((time.perf_counter() - start) / count)
    peak = round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    result = {"best": min(times[1:]), "first": times[0] * count, "peak_mb": peak, "checksum": count}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
