#!/usr/bin/env python3
"""Times Fourier transforms on plait and PyTorch in turn.

Prints the ratios of their median times, and exits 1 if one is over the limit.
"""

import argparse
import functools
import importlib
import re
import statistics
import sys

import numpy as np

from ops import SECOND_LOOK, Call, measure

#: A batch's size, and the lengths of each transform.
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "small": [(10000, 4), (10000, 16), (10000, 4, 4), (4096, 64), (256, 1024), (32, 8192)],
    "single": [(1, 64), (1, 4096), (1, 65536), (1, 1000000), (1, 1 << 20)],
    "2-D": [(640, 32, 32), (1, 256, 256), (1, 360, 720), (1, 2048, 2048)],
    "3-D": [(32, 16, 16, 16), (1, 64, 64, 64), (1, 128, 128, 128)],
    "prime": [(4096, 13), (1024, 101), (256, 1009), (1, 10007), (1, 1000003), (1, 251, 251)],
}
FUNCTIONS = ("fftn", "rfftn", "irfftn")


def calls_of(function: str, shape: tuple[int, ...], dtype: str) -> list[Call]:
    dims = tuple(range(1, len(shape)))
    values = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    if function == "fftn":
        values = values + 1j * values[..., ::-1]
    elif function == "irfftn":
        values = np.ascontiguousarray(np.fft.rfftn(values, axes=dims))
    return [
        functools.partial(getattr(fw.fft, function), fw.from_numpy(values).clone(), shape[1:], dims)
        for fw in map(importlib.import_module, ("plait", "torch"))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for labels like 'prime'")
    parser.add_argument("--dtype", default="float32", choices=("float32", "float64"))
    parser.add_argument("--limit", type=float, default=1.5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each case and framework")
    parser.add_argument("--threads", type=int, help="1 gives steady times on a busy machine")
    options = parser.parse_args()
    if options.threads:
        for name in ("plait", "torch"):
            importlib.import_module(name).set_num_threads(options.threads)

    labelled = {
        f"{group}: {shape[0]} of {'x'.join(map(str, shape[1:]))}": shape
        for group, shapes in SHAPES.items()
        for shape in shapes
    }
    chosen = [label for label in labelled if re.search(options.pattern, label)]
    if not chosen:
        parser.error(f"no case matches {options.pattern!r}")
    print(f"{'plait in us, and its ratio':28}", *(f"{name:>16}" for name in FUNCTIONS))
    ratios = []
    for label in chosen:
        cells = []
        for function in FUNCTIONS:
            calls = calls_of(function, labelled[label], options.dtype)
            ours, theirs = measure(calls, options.seconds)
            if ours > options.limit * theirs:
                ours, theirs = measure(calls, options.seconds * SECOND_LOOK)
            ratios.append(ours / theirs)
            cells.append(f"{ours * 1e6:10.1f} {ours / theirs:5.2f}")
        print(f"{label:28}", *cells, flush=True)
    over = sum(ratio > options.limit for ratio in ratios)
    mean = statistics.geometric_mean(ratios)
    print(f"{len(ratios)} cases, geometric mean {mean:.2f}, {over} above {options.limit:g}")
    return 1 if over else 0


if __name__ == "__main__":
    sys.exit(main())
