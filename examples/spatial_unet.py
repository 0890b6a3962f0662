"""Trains the U-Net of unet.py on one sample that is split over ranks: a mosaic of 16 slices.

    python -m plait.run --nproc-per-node 4 examples/spatial_unet.py FOLDER

FOLDER holds image/0.png, label/0.png and so on. The losses do not depend on the number of ranks.
The picture shows a mosaic of the held-out slices, its true mask and its predicted one.
"""

import argparse
import math
import resource
import time
from pathlib import Path

from unet import HELD_OUT, UNet, read_slices, save_picture

import plait
from plait import distributed as dist
from plait.nn import functional as F

SLICES_ACROSS = 4


def mosaic(slices: plait.Tensor, size: int) -> plait.Tensor:
    """(1, size, size), from the corners of the first slices, which repeat if there are too few."""
    side = size // SLICES_ACROSS
    chosen = slices[plait.arange(SLICES_ACROSS**2) % len(slices), :side, :side]
    return (
        chosen.view(SLICES_ACROSS, SLICES_ACROSS, side, side).transpose(1, 2).reshape(1, size, size)
    )


def squarest_grid(ranks: int) -> tuple[int, int]:
    columns = max(n for n in range(1, math.isqrt(ranks) + 1) if ranks % n == 0)
    return ranks // columns, columns


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a U-Net on one sample split over ranks.")
    parser.add_argument("folder", type=Path, help="holds image/ and label/")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--size", type=int, default=2048, help="a multiple of 8, at most 2048")
    parser.add_argument("--picture", type=Path, default=Path("spatial_unet.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    dist.init_process_group()
    is_first = dist.get_rank() == 0
    mesh = dist.Mesh(spatial=squarest_grid(dist.get_world_size()))
    # These are small beside the activations. For larger inputs, each rank would read only
    # `mesh.slices(shape)` of them, and join those with `mesh.wrap`.
    slices = read_slices(args.folder / "image"), read_slices(args.folder / "label").round()
    image, mask = (mesh.split(mosaic(part[:-HELD_OUT], args.size)) for part in slices)
    new_image, new_mask = (mesh.split(mosaic(part[-HELD_OUT:], args.size)) for part in slices)
    del slices

    plait.manual_seed(0)
    model = dist.SpatialParallel(UNet(), mesh)
    optimizer = plait.optim.AdamW(model.parameters(), lr=1e-2)

    @plait.compile(fullgraph=True, disable=not args.compile)
    def train_step(image: plait.Tensor, mask: plait.Tensor) -> plait.Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(image[None]), mask.long())
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        loss = train_step(image, mask).item()
        if is_first:
            print(f"step {step}: loss {loss:.4f}, {time.perf_counter() - start:.0f} s")

    # So few steps leave the running statistics behind, so the sample's own are used.
    with plait.no_grad():
        predicted = model(new_image[None]).argmax(1).float()
    accuracy = (predicted == new_mask).float().mean().item()
    panels = plait.cat([mesh.gather(panel) for panel in (new_image, new_mask, predicted)])
    peak = plait.tensor(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    dist.all_reduce(peak, dist.ReduceOp.MAX)
    if is_first:
        save_picture([panels], args.picture)
        print(f"held-out pixel accuracy: {accuracy:.2%}; wrote {args.picture}")
        print(f"peak memory of a rank: {peak.item()} MB")


if __name__ == "__main__":
    main()
