#!/usr/bin/env python3
"""Times PyTorch's libraries under plait.compat and on PyTorch, in turn and in separate processes.

PyTorch has the tuned allocator. Prints median times and PyTorch's over plait's, with the lowest and
highest ratio of a round. For `generate` it also prints how fast the weights are read, against a
long `dot`. Exits 1 if a target is missed or the results disagree.
"""

import argparse
import math
import sys
from pathlib import Path

from compare import TUNED_MALLOC, run, typical

SCRIPT = Path(__file__).with_name("library_workloads.py")
WORKLOADS = ["distilbert", "convnext", "monai_unet", "generate"]
SPEED_TARGET = 1.5
BANDWIDTH_TARGET = 0.8
#: What a call of `read` reads.
READ_BYTES = 512e6
#: Each of the 20 tokens needs all of GPT-2's weights but those of the positions.
GENERATE_BYTES = 20 * 4 * 123_653_376


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()

    holds = True
    for name in options.workloads:
        ours, theirs, reads = [], [], []
        for _ in range(options.rounds):
            ours.append(run(SCRIPT, "plait", [name], {}))
            if name == "generate":
                reads.append(run(SCRIPT, "plait", ["read"], {}))
            theirs.append(run(SCRIPT, "torch", [name], TUNED_MALLOC))
        ratios = [b["median"] / a["median"] for a, b in zip(ours, theirs, strict=True)]
        a, b = typical(ours), typical(theirs)
        ratio = b["median"] / a["median"]
        agree = math.isclose(a["checksum"], b["checksum"], rel_tol=1e-3)
        holds &= agree and ratio >= SPEED_TARGET
        print(
            f"{name:10} plait {a['median'] * 1e3:4.0f} ms, PyTorch {b['median'] * 1e3:4.0f} ms: "
            f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
            f"{'' if agree else ' RESULTS DIFFER'}",
            flush=True,
        )
        if reads:
            rate, limit = GENERATE_BYTES / a["median"], READ_BYTES / typical(reads)["median"]
            holds &= rate >= BANDWIDTH_TARGET * limit
            print(f"{'':10} reads {rate / 1e9:.1f} of {limit / 1e9:.1f} GB/s: {rate / limit:.0%}")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
