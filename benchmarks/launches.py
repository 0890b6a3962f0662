"""Counts what a compiled training step asks of CUDA. It needs no GPU, as the mock driver serves.

    launches.py [--bf16] [NAME ...]

A launch is one of plait's kernels or one call of cuBLAS or cuDNN. Its bytes are those of the arrays
that it is given, each counted once however often it is read. Graphs and waits are those of a step
that is being replayed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
# The second step has the optimizer's state, and is not yet replayed. The last one is.
STEPS = """
import os, sys, workloads
step = workloads.WORKLOADS[sys.argv[2]]()
for _ in range(12):
    with open(os.environ["PLAIT_WORK_LOG"], "a") as log:
        log.write("step\\n")
    step()
"""


def work_of_steps(name: str, options: list[str]) -> list[list[list[str]]]:
    """For each step, the words of each line that it adds to the log."""
    with tempfile.NamedTemporaryFile("r") as log:
        settings = {
            "PLAIT_WORK_LOG": log.name,
            "PLAIT_CUDA_PATH": str(HERE.resolve().parent / "build/tests/cuda"),
            "PLAIT_CACHE_DIR": "",
            "MOCK_SKIPS_WORK": "1",
        }
        command = [sys.executable, "-c", STEPS, "plait", name, "compile", "on=cuda", *options]
        subprocess.run(command, cwd=HERE, env=os.environ | settings, check=True)
        steps = log.read().split("step\n")[1:]
    return [[line.split() for line in step.splitlines()] for step in steps]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["resnet18", "unet", "gpt"])
    parser.add_argument("--bf16", action="store_true")
    options = parser.parse_args()
    print("| Step | Launches | MB | Graphs | Waits |\n|---|---|---|---|---|")
    for name in options.names:
        steps = work_of_steps(name, ["bf16"] if options.bf16 else [])
        moved = [int(size) for kind, size, *_ in steps[1] if kind == "launch"]
        replayed = [kind for kind, *_ in steps[-1]]
        counts = len(moved), round(sum(moved) / 1e6), *map(replayed.count, ["graph", "wait"])
        print(f"| `{name}` |", *(f"{count:,} |" for count in counts))


if __name__ == "__main__":
    main()
