"""Times two trainings that share all cores against one that has them to itself.

    sharing.py [NAME ...]

Exits 1 if sharing costs more than the target.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare import run, typical

SCRIPT = Path(__file__).with_name("workloads.py")
MOST_SLOWDOWN = 2.3
ROUNDS = 3


def slowest_of(count: int, name: str) -> dict[str, float]:
    with ThreadPoolExecutor(count) as pool:
        runs = pool.map(lambda _: run(SCRIPT, "plait", [name], {}), range(count))
        return max(runs, key=lambda r: r["median"])


def holds(name: str) -> bool:
    rounds = [[slowest_of(count, name) for count in (1, 2)] for _ in range(ROUNDS)]
    alone, shared = (typical(runs)["median"] for runs in zip(*rounds, strict=True))
    print(f"{name:9}{alone * 1e3:.4g} ms alone, {shared / alone:.2f} times that beside another")
    return shared <= MOST_SLOWDOWN * alone


if __name__ == "__main__":
    results = list(map(holds, sys.argv[1:] or ["mlp", "cnn", "resnet18"]))
    sys.exit(0 if all(results) else 1)
