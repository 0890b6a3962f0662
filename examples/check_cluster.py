"""Checks a training step of the U-Net of unet.py for a large cluster, in one process.

    python examples/check_cluster.py --side 32 --tile 1024

That is one image of 32768 by 32768 pixels on 1,024 ranks. Nothing is computed or sent.
"""

import argparse

from unet import UNet

import plait
from plait import distributed as dist
from plait.nn import functional as F


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks a training step for a large cluster.")
    parser.add_argument("--side", type=int, default=32, help="ranks along each side of the image")
    parser.add_argument("--tile", type=int, default=1024, help="pixels along each side of a tile")
    args = parser.parse_args()

    def program() -> None:
        mesh = dist.Mesh(spatial=(args.side, args.side))
        with plait.device("meta"):
            model = dist.SpatialParallel(UNet(), mesh)
            image = mesh.wrap(plait.empty(1, 1, args.tile, args.tile))
            mask = mesh.wrap(plait.empty(1, args.tile, args.tile, dtype=plait.int64))
        optimizer = plait.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        F.cross_entropy(model(image), mask).backward()
        optimizer.step()

    print(dist.check_program(program, args.side**2))


if __name__ == "__main__":
    main()
