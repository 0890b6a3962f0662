#!/usr/bin/env python3
"""Times transforms.v2 on plait and torchvision in turn, with one thread as in a loader's worker."""

import argparse
import functools
import importlib
import re
import sys

import numpy as np

from ops import Call, measure

#: A transform, and what it gets: an image of 375 x 500 bytes, its floats, or its boxes.
CASES = """
    Compose([RandomResizedCrop(224), RandomHorizontalFlip(), ToDtype(float32, True)]) | image
    Compose([RandomZoomOut(), RandomIoUCrop(), SanitizeBoundingBoxes(1, 1, None)]) | image boxes
    Resize((224, 224)) | image
    Resize((224, 224), "bicubic") | image
    Resize((224, 224)) | floats
    RandomHorizontalFlip(1) | image boxes
    RandomCrop(300, 9, padding_mode="reflect") | image
    RandomRotation(30) | image
    RandomAffine(30, interpolation="bilinear") | image
    RandomPerspective(p=1) | image
    ColorJitter(0.4, 0.4, 0.4, 0.1) | image
    GaussianBlur(9) | image
    GaussianNoise() | floats
    RandomEqualize(1) | image
    Normalize([0.5] * 3, [0.2] * 3) | floats
"""


def calls_of(case: str) -> list[Call]:
    source, names = case.split(" | ")
    pixels = np.random.default_rng(0).integers(0, 256, (3, 375, 500), np.uint8)
    corners = [[10.0, 20, 200, 300], [200, 100, 400, 300]]
    calls: list[Call] = []
    for packages in (("plait", "plait.vision"), ("torch", "torchvision")):
        fw, vision = map(importlib.import_module, packages)
        v2 = importlib.import_module(f"{vision.__name__}.transforms.v2")
        fw.set_num_threads(1)
        kinds = vision.tv_tensors
        given = {
            "image": kinds.Image(pixels),
            "floats": kinds.Image(pixels / 255, dtype=fw.float32),
            "boxes": kinds.BoundingBoxes(corners, format="XYXY", canvas_size=pixels.shape[1:]),
        }
        transform = eval(source, {**vars(v2), "float32": fw.float32})
        calls.append(functools.partial(transform, *(given[name] for name in names.split())))
    return calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the transforms")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each case and framework")
    options = parser.parse_args()
    cases = [
        line.strip() for line in CASES.strip().splitlines() if re.search(options.pattern, line)
    ]
    if not cases:
        parser.error(f"no case matches {options.pattern!r}")
    print(f"{'plait, us':>10} {'torchvision':>11} {'ratio':>6}")
    for case in cases:
        ours, theirs = measure(calls_of(case), options.seconds)
        print(f"{ours * 1e6:10.0f} {theirs * 1e6:11.0f} {ours / theirs:6.2f}  {case}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
