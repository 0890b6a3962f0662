"""Milliseconds for steps of the optimizers that do more than one pass, and of sparse embeddings.

python benchmarks/optimizer_steps.py plait|torch
"""

import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

framework = importlib.import_module(sys.argv[1])
Step = Callable[[], Any]


def dense(name: str) -> Step:
    weight = framework.nn.Parameter(framework.randn(512, 1024))
    weight.grad = framework.randn(512, 1024)
    step: Step = getattr(framework.optim, name)([weight]).step
    return step


def sparse(name: str) -> Step:
    """The whole training step, with 4,096 look-ups among a million rows."""
    table = framework.nn.Embedding(1_000_000, 32, sparse=True)
    optimizer = getattr(framework.optim, name)(table.parameters())

    def step() -> None:
        optimizer.zero_grad()
        table(framework.randint(1_000_000, (4096,))).square().sum().backward()
        optimizer.step()

    return step


def lbfgs() -> Step:
    """Twenty iterations on an ill-conditioned parabola, so nearly all is the optimizer's work."""
    x = framework.nn.Parameter(framework.randn(10_000, dtype=framework.float64))
    curvatures = framework.logspace(0, 6, 10_000, dtype=framework.float64)
    optimizer = framework.optim.LBFGS([x], line_search_fn="strong_wolfe")

    def closure() -> Any:
        optimizer.zero_grad()
        loss = (curvatures * x * x).sum()
        loss.backward()
        return loss

    return lambda: optimizer.step(closure)


def report(name: str, step: Step) -> None:
    times = []
    for _ in range(25):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(f"{name:20}{1000 * statistics.median(times[5:]):8.2f}")


if __name__ == "__main__":
    for rule in ("ASGD", "Rprop", "Adafactor", "Muon"):
        report(rule, dense(rule))
    for rule in ("SGD", "Adagrad", "SparseAdam"):
        report(f"sparse {rule}", sparse(rule))
    report("LBFGS", lbfgs())
