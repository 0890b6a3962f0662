#!/usr/bin/env python3
"""Times the factorizations on plait and PyTorch in turn, from many tiny matrices to one large one.

Prints plait's median time and its ratio to PyTorch's, and exits 1 if a ratio is over the limit.
"""

import argparse
import functools
import importlib
import re
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

#: The number of matrices, and their size.
SIZES = [(10_000, 4), (1000, 16), (100, 64), (4, 256), (1, 2048)]

#: Each gets the framework, general matrices, positive definite ones and the Cholesky factors.
CALLS: dict[str, Callable[[Any, Any, Any, Any], object]] = {
    "cholesky": lambda fw, a, p, low: fw.linalg.cholesky(p),
    "cholesky_solve": lambda fw, a, p, low: fw.cholesky_solve(a[..., :1], low),
    "cholesky_inverse": lambda fw, a, p, low: fw.cholesky_inverse(low),
    "solve_triangular": lambda fw, a, p, low: fw.linalg.solve_triangular(low, a, upper=False),
    "lu_factor": lambda fw, a, p, low: fw.linalg.lu_factor(a),
    "solve": lambda fw, a, p, low: fw.linalg.solve(a, p[..., :1]),
    "inv": lambda fw, a, p, low: fw.linalg.inv(a),
    "slogdet": lambda fw, a, p, low: fw.linalg.slogdet(a),
    "ldl_factor": lambda fw, a, p, low: fw.linalg.ldl_factor(p, hermitian=True),
    "qr": lambda fw, a, p, low: fw.linalg.qr(a),
    "lstsq": lambda fw, a, p, low: fw.linalg.lstsq(a, p[..., :1]),
    "eigh": lambda fw, a, p, low: fw.linalg.eigh(p),
    "eigvalsh": lambda fw, a, p, low: fw.linalg.eigvalsh(p),
    "svd": lambda fw, a, p, low: fw.linalg.svd(a),
    "svdvals": lambda fw, a, p, low: fw.linalg.svdvals(a),
    "eig": lambda fw, a, p, low: fw.linalg.eig(a),
    "matrix_exp": lambda fw, a, p, low: fw.linalg.matrix_exp(a),
}


def operands(plait: Any, count: int, n: int, dtype: str) -> list[Any]:
    plait.manual_seed(0)
    a = plait.randn(count, n, n, dtype=getattr(plait, dtype)) / n**0.5
    definite = a @ a.mH + plait.eye(n)
    return [x.numpy() for x in (a, definite, plait.linalg.cholesky(definite))]


def median_time(call: Callable[[], object], seconds: float) -> float:
    """A call that takes longer than `seconds` is made only once."""
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="for the names of the functions")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--size", action="append", help="such as 100x64, for 100 matrices of 64")
    parser.add_argument("--seconds", type=float, default=0.2, help="for each side of a round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--limit", type=float, default=1.5)
    args = parser.parse_args()

    frameworks = [importlib.import_module(name) for name in ("plait", "torch")]
    sizes = [tuple(map(int, size.split("x"))) for size in args.size] if args.size else SIZES
    arrays = [operands(frameworks[0], count, n, args.dtype) for count, n in sizes]
    print(" " * 16 + "".join(f"{f'{count} of {n}':>20}" for count, n in sizes))
    worst = 0.0
    for name, call in CALLS.items():
        if not re.search(args.pattern, name):
            continue
        print(f"{name:16}", end="")
        for given in arrays:
            calls = [functools.partial(call, fw, *map(fw.from_numpy, given)) for fw in frameworks]
            rounds = [[median_time(f, args.seconds) for f in calls] for _ in range(args.rounds)]
            ours, theirs = np.median(rounds, axis=0)
            worst = max(worst, ours / theirs)
            print(f"{ours * 1e3:11.2f} ms {ours / theirs:5.2f}", end="", flush=True)
        print()
    return int(worst > args.limit)


if __name__ == "__main__":
    sys.exit(main())
