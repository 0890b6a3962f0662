"""Checks the memory of the large models beside PyTorch's, and how time and memory grow.

Exits 1 if a target is missed.
"""

import sys
from pathlib import Path

from compare import run

SCRIPT = Path(__file__).with_name("workloads.py")
MOST_SHARE = 0.7
SCALE = 10
MOST_GROWTH = 11


def holds(name: str) -> bool:
    peer = run(SCRIPT, "torch", [name], {})
    verdicts = []
    for mode in ("eager", "compile"):
        small, large = (run(SCRIPT, "plait", [name, mode, f"scale={n}"], {}) for n in (1, SCALE))
        theirs, ours, grown = (r["peak_mb"] - r["import_mb"] for r in (peer, small, large))
        slower = large["median"] / small["median"]
        print(
            f"{name:9}{mode:8}{ours} MB, {ours / theirs:.0%} of PyTorch's {theirs} MB; at {SCALE} "
            f"times the size, {slower:.1f} times the time and {grown / ours:.1f} times the memory"
        )
        verdicts.append(ours <= MOST_SHARE * theirs and max(slower, grown / ours) <= MOST_GROWTH)
    return all(verdicts)


if __name__ == "__main__":
    results = list(map(holds, ("resnet18", "unet")))
    sys.exit(0 if all(results) else 1)
