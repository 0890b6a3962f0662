"""Checks what compiling costs: its own time, and any loss against eager mode.

Exits 1 if a target is missed.
"""

import statistics
import sys
import time
from pathlib import Path

from compare import run, typical

import plait

WORKLOADS = ["mlp", "cnn", "resnet18", "unet", "gpt", "chain"]
MOST_LOSS = 1.05
MOST_EXTRA_SECONDS = 2
NODES = [2_500, 5_000, 10_000, 20_000]
# Of the time for each node, from the smallest graph to the largest.
MOST_GROWTH = 1.5
ROUNDS = 3


def against_eager(name: str) -> bool:
    """The processes find no compiler, nor any other program."""
    script = Path(__file__).with_name("workloads.py")
    runs = [
        [run(script, "plait", [name, mode], {"PATH": ""}) for mode in ("eager", "compile")]
        for _ in range(ROUNDS)
    ]
    eager, compiled = map(typical, zip(*runs, strict=True))
    slower, larger = (compiled[key] / eager[key] for key in ("median", "peak_mb"))
    extra = compiled["first"] - compiled["median"]
    print(f"{name:9} time {slower:.2f}, memory {larger:.2f} of eager's; first call +{extra:.2f} s")
    return bool(max(slower, larger) <= MOST_LOSS and extra <= MOST_EXTRA_SECONDS)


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
    # The first call records, and the second optimizes and plans.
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


if __name__ == "__main__":
    results = [grows_linearly(), *map(against_eager, sys.argv[1:] or WORKLOADS)]
    sys.exit(0 if all(results) else 1)
