#!/usr/bin/env python3
"""Times each row of the op table at about a million elements, on plait and PyTorch in turn.

Prints the ratio of their median times for the slowest rows, and exits 1 if one is over the limit.
"""

import argparse
import functools
import importlib
import math
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

Call = Callable[[], object]

# Calls that are quicker than this are timed in batches, which the clock can resolve.
BATCH_SECONDS = 2e-4
ROUNDS = 3
# Rows over the limit are timed again in rounds of their own, and this many times longer.
SECOND_LOOK = 5
# They also wait this long between frameworks, whose idle threads spin on each other's cores.
PAUSE_SECONDS = 0.04


def calls_of(row: Any) -> list[Call]:
    """The row's call on plait and on PyTorch, in its first dtype."""
    plait, torch = map(importlib.import_module, ("plait", "torch"))
    ours = row.tensors(plait, row.dtypes[0], large=True)
    theirs = [torch.from_dlpack(x).clone() for x in ours]
    rival = functools.partial(row.rival, torch) if row.rival else row.function(torch)
    calls: list[Call] = []
    for fw, function, tensors in ((plait, row.function(plait), ours), (torch, rival, theirs)):
        args, kwargs = row.arguments(fw, tensors, large=True)
        calls.append(functools.partial(function, *args, **kwargs))
    return calls


def median_time(call: Call, seconds: float, pause: float) -> float:
    time.sleep(pause)
    times: list[float] = []
    batch, deadline = 1, time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        end = time.perf_counter()
        times.append((end - start) / batch)
        if end > deadline:
            return statistics.median(times)
        batch = math.ceil(BATCH_SECONDS / times[-1])


def measure(calls: list[Call], seconds: float, pause: float = 0) -> tuple[float, float]:
    rounds = [[median_time(call, seconds / ROUNDS, pause) for call in calls] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return ours, theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for labels like stats:sort")
    parser.add_argument("--limit", type=float, default=1.5)
    parser.add_argument("--seconds", type=float, default=0.03, help="for each row and framework")
    parser.add_argument("--show", type=int, default=25, help="how many rows to list at least")
    parser.add_argument("--threads", type=int, help="1 gives steady times on a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))

    if options.threads:
        for name in ("plait", "torch"):
            importlib.import_module(name).set_num_threads(options.threads)

    rows = {
        label: row
        for label, row in importlib.import_module("op_table").all_rows().items()
        if row.bench and (row.rival or not row.reference) and re.search(options.pattern, label)
    }
    if not rows:
        parser.error(f"no row matches {options.pattern!r}")
    times = {label: measure(calls_of(row), options.seconds) for label, row in rows.items()}
    # A disturbance can outlast one row's timing, and its speed also depends on where its memory is.
    misses = [label for label, (ours, theirs) in times.items() if ours > options.limit * theirs]
    again = [
        [
            measure(calls_of(rows[label]), options.seconds * SECOND_LOOK, PAUSE_SECONDS)
            for label in misses
        ]
        for _ in range(ROUNDS)
    ]
    for label, *pairs in zip(misses, *again, strict=True):
        times[label] = sorted(pairs, key=lambda pair: pair[0] / pair[1])[ROUNDS // 2]

    ratios = {label: ours / theirs for label, (ours, theirs) in times.items()}
    over = sum(ratio > options.limit for ratio in ratios.values())
    print(f"{'row':56} {'plait, us':>11} {'PyTorch, us':>11} {'ratio':>7}")
    for label in sorted(ratios, key=lambda label: -ratios[label])[: max(over, options.show)]:
        ours, theirs = times[label]
        print(f"{label:56} {ours * 1e6:11.1f} {theirs * 1e6:11.1f} {ratios[label]:7.2f}")
    mean = statistics.geometric_mean(ratios.values())
    print(f"{len(ratios)} rows, geometric mean {mean:.2f}, {over} above {options.limit:g}")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
