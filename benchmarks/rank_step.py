"""One rank of a training step that the world shares.

    rank_step.py FRAMEWORK NAME data|spatial

Rank 0 prints the fastest and the median seconds per step, and a loss, as JSON.
"""

import importlib
import json
import statistics
import sys
import time

import models
import workloads
from framework import F, floats, fw, ints
from workloads import momentum

# The model, and the shapes of the whole world's input and target.
SETUPS = {
    "cnn": (models.cnn, (256, 1, 28, 28), (256,), 10),
    "resnet18": (models.resnet18, (16, 3, 224, 224), (16,), 1000),
    "unet": (models.UNet, (1, 1, 768, 768), (1, 768, 768), 2),
    "attention": (models.PatchSegmenter, (1, 1, 600, 600), (1, 600, 600), 2),
}
STEPS = {"cnn": 40, "resnet18": 6, "unet": 4, "attention": 4}
#: These take fresh memory and build kernels, and are not timed.
FIRST_STEPS = 2


def main() -> None:
    name, kind = sys.argv[2:]
    dist = importlib.import_module(f"{fw.__name__}.distributed")
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    build, input_shape, target_shape, classes = SETUPS[name]
    model, x, y = build(), floats(*input_shape), ints(classes, *target_shape)
    workloads.initialize(model)
    if kind == "spatial":
        mesh = dist.Mesh(spatial=(size, 1))
        model, x, y = dist.SpatialParallel(model, mesh), mesh.split(x), mesh.split(y)
    else:
        model = fw.nn.parallel.DistributedDataParallel(model)
        x, y = x[rank::size].clone(), y[rank::size].clone()
    optimizer = momentum(model.parameters())
    times, losses = [], []
    for _ in range(FIRST_STEPS + STEPS[name]):
        dist.barrier()
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        dist.barrier()
        times.append(time.perf_counter() - start)
        losses.append(loss.item())
    if rank == 0:
        print(json.dumps({"median": statistics.median(times[FIRST_STEPS:]), "loss": losses[1]}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
