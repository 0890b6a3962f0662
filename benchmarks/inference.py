#!/usr/bin/env python3
"""Times inference on compiled plait, OpenVINO and ONNX Runtime, in turn and in separate processes.

Prints median times, and the better peer's time over plait's with its range over the rounds. ONNX
Runtime has no bfloat16 kernels for the CPU. Exits 1 if a ratio falls short or the results disagree.
"""

import argparse
import contextlib
import itertools
import math
import statistics
import sys
import tempfile
from pathlib import Path

from devices import answer, start

SERVE = "import inference_workloads, workloads; workloads.serve()"
MODELS = ["resnet50", "vit_small", "minilm"]
PEERS = {"float32": ["openvino", "onnxruntime"], "bfloat16": ["openvino"]}


def measure(
    model: str, batch: int, dtype: str, rounds: int, exports: Path
) -> tuple[dict[str, list[float]], bool]:
    """Each contender's time in each round, and whether their results agree."""
    step = f"{model} scale={batch}" + " bf16" * (dtype == "bfloat16")
    export = str(exports / f"{model}-{batch}.onnx")
    with contextlib.ExitStack() as stack:
        processes, checksums = {}, []
        for name in ["plait", *PEERS[dtype]]:
            process = start(SERVE, name, "compile", step, "cpu", ONNX_EXPORT=export)
            processes[name] = stack.enter_context(process)
            checksums.append(answer(process))
        times: dict[str, list[float]] = {name: [] for name in processes}
        for _, (name, process) in itertools.product(range(rounds), processes.items()):
            times[name].append(answer(process, ask=True))
    tolerance = 2e-2 if dtype == "bfloat16" else 1e-3
    return times, all(math.isclose(checksums[0], each, rel_tol=tolerance) for each in checksums)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--dtypes", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--target", type=float, default=1.2)
    parser.add_argument("--exports", type=Path, help="a folder that keeps the ONNX files")
    options = parser.parse_args()

    holds = True
    with tempfile.TemporaryDirectory() as temporary:
        exports = options.exports or Path(temporary)
        exports.mkdir(parents=True, exist_ok=True)
        for case in itertools.product(options.models, options.batches, options.dtypes):
            model, batch, dtype = case
            rounds, agree = measure(model, batch, dtype, options.rounds, exports.resolve())
            ratios = [min(peers) / ours for ours, *peers in zip(*rounds.values(), strict=True)]
            ratio = statistics.median(ratios)
            holds &= agree and ratio >= options.target
            times = ", ".join(
                f"{name} {statistics.median(each) * 1e3:.2f} ms" for name, each in rounds.items()
            )
            verdict = f"{ratio:.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
            verdict += "" if agree else " RESULTS DIFFER"
            print(f"{model:10} batch {batch} {dtype:9} {times}: {verdict}", flush=True)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
