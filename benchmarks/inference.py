#!/usr/bin/env python3
"""Times inference on compiled plait, OpenVINO and ONNX Runtime, in turn and in separate processes.

Prints median times, and that of the better peer over plait's. ONNX Runtime has no bfloat16 kernels
for the CPU. Exits 1 if a ratio falls short or the results disagree.
"""

import argparse
import itertools
import math
import sys
import tempfile
from pathlib import Path

from compare import run, typical

SCRIPT = Path(__file__).with_name("inference_workloads.py")
MODELS = ["resnet50", "vit_small", "minilm"]
PEERS = {"float32": ["openvino", "onnxruntime"], "bfloat16": ["openvino"]}


def measure(
    model: str, batch: int, dtype: str, rounds: int, exports: Path
) -> dict[str, dict[str, float]]:
    arguments = [model, "compile", f"scale={batch}", *["bf16"] * (dtype == "bfloat16")]
    environment = {"ONNX_EXPORT": str(exports / f"{model}-{batch}.onnx")}
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in ["plait", *PEERS[dtype]]}
    for _, (name, results) in itertools.product(range(rounds), runs.items()):
        results.append(run(SCRIPT, name, arguments, environment))
    return {name: typical(results) for name, results in runs.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 8])
    parser.add_argument("--dtypes", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--target", type=float, default=1.2)
    parser.add_argument("--exports", type=Path, help="a folder that keeps the ONNX files")
    options = parser.parse_args()

    holds = True
    with tempfile.TemporaryDirectory() as temporary:
        exports = options.exports or Path(temporary)
        exports.mkdir(parents=True, exist_ok=True)
        for case in itertools.product(options.models, options.batches, options.dtypes):
            model, batch, dtype = case
            results = measure(model, batch, dtype, options.rounds, exports)
            ours, *peers = results.values()
            ratio = min(peer["median"] for peer in peers) / ours["median"]
            tolerance = 2e-2 if dtype == "bfloat16" else 1e-3
            agree = all(
                math.isclose(ours["checksum"], peer["checksum"], rel_tol=tolerance)
                for peer in peers
            )
            holds &= agree and ratio >= options.target
            times = ", ".join(f"{name} {r['median'] * 1e3:.2f} ms" for name, r in results.items())
            verdict = f"{ratio:.2f}x{'' if agree else ' RESULTS DIFFER'}"
            print(f"{model:10} batch {batch} {dtype:9} {times}: {verdict}", flush=True)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
