"""Times single-threaded ranks: two against one, and against PyTorch's two over Gloo.

    scaling.py [--rounds N] [NAME:data|spatial ...]

Exits 1 if a target is missed.
"""

import argparse
import json
import math
import os
import subprocess
import sys
from pathlib import Path

from compare import typical

# Each with the least speed-up from a second rank.
CASES = {"cnn:data": 1.8, "resnet18:data": 1.8, "unet:spatial": 1.8, "attention:spatial": 1.7}
LAUNCHERS = {"plait": ["plait.run"], "torch": ["torch.distributed.run", "--standalone"]}


def run(framework: str, ranks: int, case: str) -> dict[str, float]:
    launcher = [sys.executable, "-m", *LAUNCHERS[framework], "--nproc-per-node", str(ranks)]
    script = str(Path(__file__).with_name("rank_step.py"))
    output = subprocess.check_output(
        [*launcher, script, framework, *case.split(":")], env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    result: dict[str, float] = json.loads(output.splitlines()[-1])
    return result


def meets_targets(case: str, rounds: int) -> bool:
    jobs = [("plait", 1), ("plait", 2), *[("torch", 2)] * case.endswith("data")]
    results = [[run(framework, ranks, case) for framework, ranks in jobs] for _ in range(rounds)]
    one, two, *peer = map(typical, zip(*results, strict=True))
    speedup = one["median"] / two["median"]
    line = f"{case:17} 1 rank {one['median'] * 1e3:.0f} ms, "
    line += f"2 ranks {two['median'] * 1e3:.0f} ms: {speedup:.2f}x"
    if peer:
        theirs = peer[0]["median"]
        line += f"; PyTorch {theirs * 1e3:.0f} ms: {theirs / two['median']:.2f}x"
    agrees = math.isclose(two["loss"], (peer or [one])[0]["loss"], rel_tol=1e-3)
    print(line + ("" if agrees else " RESULTS DIFFER"), flush=True)
    return (
        agrees and speedup >= CASES.get(case, 0) and all(two["median"] < r["median"] for r in peer)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times single-threaded ranks.")
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    verdicts = [meets_targets(case, options.rounds) for case in options.cases]
    sys.exit(0 if all(verdicts) else 1)
