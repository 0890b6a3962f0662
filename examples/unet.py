"""Trains a U-Net to find cell membranes in electron-microscope slices (ISBI 2012).

    python examples/unet.py FOLDER

FOLDER holds image/0.png, label/0.png and so on. The last six slices are held out. The picture
shows each of them above its true mask and its predicted one.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

import plait as torch
from plait import nn
from plait.nn import functional as F

HELD_OUT = 6


def double_conv(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
        nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), classes: int = 2) -> None:
        super().__init__()
        self.first = double_conv(1, widths[0])
        self.down = nn.ModuleList(double_conv(a, b) for a, b in pairwise(widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairwise(widths[::-1]))
        self.up = nn.ModuleList(double_conv(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.first(x)
        skips = []
        for down in self.down:
            skips.append(x)
            x = down(F.max_pool2d(x, 2))
        for grow, up in zip(self.grow, self.up, strict=True):
            x = up(torch.cat([grow(x), skips.pop()], dim=1))
        logits: torch.Tensor = self.head(x)
        return logits


def read_slice(path: Path) -> torch.Tensor:
    """(height, width), from 0 to 1."""
    with Image.open(path) as image:
        if image.mode.startswith("I"):  # 16 bits, which converting to "L" would clip to white
            return torch.from_numpy(np.array(image)) / 65535
        return torch.from_numpy(np.array(image.convert("L"))) / 255


def read_slices(folder: Path) -> torch.Tensor:
    """(slices, height, width), from 0 to 1."""
    paths = sorted(folder.glob("*.png"), key=lambda path: int(path.stem))
    if len(paths) <= HELD_OUT:
        raise SystemExit(f"expected over {HELD_OUT} PNG files in {folder}, but got {len(paths)}")
    return torch.stack([read_slice(path) for path in paths])


def random_crops(slices: torch.Tensor, count: int, size: int) -> torch.Tensor:
    """Squares from (slices, channels, height, width), each in one of its eight orientations."""
    crops = []
    for _ in range(count):
        limits = (len(slices), slices.size(2) - size + 1, slices.size(3) - size + 1)
        index, top, left = (int(torch.randint(limit, ())) for limit in limits)
        crop = slices[index, :, top : top + size, left : left + size]
        crop = crop.flip([dim for dim in (1, 2) if torch.rand(()) < 0.5])
        crops.append(crop.transpose(1, 2) if torch.rand(()) < 0.5 else crop)
    return torch.stack(crops)


def save_picture(rows: list[torch.Tensor], path: Path) -> None:
    """Each row is (slices, height, width), and is shown at half size."""
    tiles = F.interpolate(torch.stack(rows), scale_factor=0.5, mode="bilinear", antialias=True)
    sheet = F.pad(tiles, (2, 2, 2, 2), value=0.5).transpose(1, 2).flatten(2).flatten(0, 1)
    Image.fromarray((sheet * 255).round().to(torch.uint8).numpy()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a U-Net to find cell membranes.")
    parser.add_argument("folder", type=Path, help="holds image/ and label/")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--crop", type=int, default=128, help="a multiple of 8")
    parser.add_argument("--picture", type=Path, default=Path("unet.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    images = read_slices(args.folder / "image")
    masks = read_slices(args.folder / "label").round()
    training = torch.stack([images, masks], dim=1)[:-HELD_OUT]

    model = UNet()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step(batch: torch.Tensor) -> torch.Tensor:
        loss = F.cross_entropy(model(batch[:, :1]), batch[:, 1].long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        loss = train_step(random_crops(training, args.batch_size, args.crop))
        schedule.step()
        if step % 50 == 0 or step == args.steps:
            print(f"step {step}: loss {loss.item():.3f}, {time.perf_counter() - start:.0f} s")

    model.eval()
    images, masks = images[-HELD_OUT:], masks[-HELD_OUT:]
    with torch.no_grad():
        predicted = torch.cat([model(image[None, None]).argmax(1) for image in images]).float()
    print(f"held-out pixel accuracy: {(predicted == masks).float().mean().item():.2%}")
    save_picture([images, masks, predicted], args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
