"""Checks what compiling costs: its own time, and any loss against eager mode.

    compile_cost.py [--script FILE] [NAME ...]

With names, it checks only those workloads. Exits 1 if a target is missed.
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

from compare import run, typical

import plait

WORKLOADS = ["mlp", "cnn", "resnet18", "unet", "gpt", "bottleneck", "mobilenet", "unet3d", "lstm"]
WORKLOADS += ["vit", "odd", "classify", "decode", "matmul", "lt_f32", "scatter_sum", "chain"]
MOST_TIME = 1.03
MOST_MEMORY = 1.05
# Of the memory for 200 image sizes, against that for the largest alone.
MOST_FOR_MANY_SIZES = 1.5
MOST_EXTRA_SECONDS = 2
NODES = [2_500, 5_000, 10_000, 20_000]
# Of the time for each node, from the smallest graph to the largest.
MOST_GROWTH = 1.5
ROUNDS = 3


def against_eager(script: Path, name: str) -> bool:
    """The processes find no compiler, nor any other program."""
    runs = [
        [run(script, "plait", [name, mode], {"PATH": ""}) for mode in ("eager", "compile")]
        for _ in range(ROUNDS)
    ]
    eager, compiled = map(typical, zip(*runs, strict=True))
    slower, larger = (compiled[key] / eager[key] for key in ("median", "peak_mb"))
    extra = compiled["first"] - compiled["median"]
    print(f"{name:12} time {slower:.2f}, memory {larger:.2f} of eager's; first call +{extra:.2f} s")
    return bool(slower <= MOST_TIME and larger <= MOST_MEMORY and extra <= MOST_EXTRA_SECONDS)


def seconds_to_compile(nodes: int) -> float:
    """Each layer records ten ops, backward included."""
    weights = [plait.randn(8, 8, requires_grad=True) for _ in range(nodes // 10)]

    @plait.compile(fullgraph=True)
    def gradients(x: plait.Tensor) -> object:
        for weight in weights:
            x = (x @ weight).tanh() * 0.5 + x.relu()
        return plait.autograd.grad(x.sum(), weights)

    x = plait.randn(4, 8)
    start = time.perf_counter()
    # The first call runs the ops as they come, and the second optimizes them.
    gradients(x)
    gradients(x)
    return time.perf_counter() - start


def grows_linearly() -> bool:
    each = [
        statistics.median(seconds_to_compile(nodes) for _ in range(ROUNDS)) / nodes
        for nodes in NODES
    ]
    for nodes, seconds in zip(NODES, each, strict=True):
        print(f"{nodes:6} nodes: {seconds * nodes:.2f} s, {seconds * 1e6:.0f} µs each")
    return each[-1] <= MOST_GROWTH * each[0]


CLASSIFY_IMAGES = """
import resource, sys, plait
model = plait.compile(plait.vision.models.resnet50().eval().requires_grad_(False))
for side in sys.argv[1:]:
    for _ in range(3):
        model(plait.ones(1, 3, int(side), int(side)))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


def keeps_little_for_each_size() -> bool:
    sides = [str(side) for side in range(100, 300)]
    many, one = (
        int(subprocess.check_output([sys.executable, "-c", CLASSIFY_IMAGES, *some]))
        for some in (sides, sides[-1:])
    )
    print(
        f"ResNet-50 peaks at {many} MB for {len(sides)} sizes, and {one} MB for the largest alone"
    )
    return many <= MOST_FOR_MANY_SIZES * one


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--script", type=Path, default=Path(__file__).with_name("workloads.py"))
    options = parser.parse_args()
    results = [] if options.names else [grows_linearly(), keeps_little_for_each_size()]
    results += [against_eager(options.script, name) for name in options.names or WORKLOADS]
    sys.exit(0 if all(results) else 1)
