"""Runs a U-Net on a drawing from disk, with `plait.tiled` and with sliding windows.

    python examples/tiled_unet.py

The U-Net first learns to fill outlines, for which it must look far around each pixel. The picture
shows a corner of the drawing, the tiles' result, the windows' result, and their difference
times 16.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from unet import UNet

import plait
from plait.nn import functional as F

CELL = 48
WINDOW = 128
SHOWN = 3 * WINDOW


def drawing(side: int, rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """Ellipses that do not meet, as outlines and filled."""
    outlines, filled = (Image.new("L", (side, side)) for _ in range(2))
    left, top = -rng.integers(CELL, size=2)
    for y in range(top, side, CELL):
        for x in range(left, side, CELL):
            a, b, c, d = rng.integers(2, CELL // 3, size=4).tolist()
            box = (x + a, y + b, x + CELL - c, y + CELL - d)
            ImageDraw.Draw(outlines).ellipse(box, outline=255, width=2)
            ImageDraw.Draw(filled).ellipse(box, fill=255)
    return outlines, filled


def trained(steps: int, rng: np.random.Generator) -> UNet:
    model = UNet((8, 16, 32, 64))
    optimizer = plait.optim.AdamW(model.parameters(), lr=1e-2)
    for _ in range(steps):
        batch = plait.tensor(np.array([drawing(96, rng) for _ in range(4)])) / 255
        optimizer.zero_grad()
        F.cross_entropy(model(batch[:, :1]), batch[:, 1].long()).backward()
        optimizer.step()
    return model.eval()


@plait.no_grad()
def by_windows(fill: Callable[[plait.Tensor], plait.Tensor], image: plait.Tensor) -> plait.Tensor:
    rows = [[fill(window) for window in row.split(WINDOW, 1)] for row in image.split(WINDOW)]
    return plait.cat([plait.cat(row, 1) for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a U-Net on a drawing from disk.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--size", type=int, default=2048, help="a multiple of 128")
    parser.add_argument("--memory", default="20MB")
    parser.add_argument("--picture", type=Path, default=Path("tiled_unet.png"))
    args = parser.parse_args()

    plait.manual_seed(0)
    rng = np.random.default_rng(0)
    model = trained(args.steps, rng)

    def fill(image: plait.Tensor) -> plait.Tensor:
        chances: plait.Tensor = model(image[None, None] / 255).softmax(1)[0, 1]
        return (255 * chances).round().byte()

    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "drawing.npy"), np.array(drawing(args.size, rng)[0]))
        image = np.load(Path(folder, "drawing.npy"), mmap_mode="r")
        filled = plait.tiled(fill, memory=args.memory)(image, out=Path(folder, "filled.npy"))
        # The default size still fits in memory, so both can be held against the truth.
        outlines, tiles = plait.tensor(image), plait.tensor(filled)

    windows = by_windows(fill, outlines)
    with plait.no_grad():
        whole = fill(outlines).int()
    for name, result in (("tiles", tiles), ("windows", windows)):
        print(
            f"{name}: at most {(result - whole).abs().max().item()} of 255 from the whole's result"
        )
    seams = (16 * (windows - tiles.int()).abs()).clamp(max=255).byte()
    panels = [panel[:SHOWN, :SHOWN] for panel in (outlines, tiles, windows, seams)]
    sheet = plait.cat([F.pad(panel, (2, 2, 2, 2), value=128) for panel in panels], 1)
    Image.fromarray(sheet.numpy()).save(args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
