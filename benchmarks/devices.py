"""Times training steps on a device beside PyTorch, and lists cuDNN's plans and every fallback.

    devices.py [--device D] [--large]

All contenders warm up at once, since `torch.compile` takes minutes, and are then timed in turn for
three rounds. `torch.compile` also gets channels-last and a fused optimizer. PyTorch has no OpenCL,
so beside that it runs eagerly on the CPU. Exits 1 if the results differ, or if on CUDA a compiled
step misses the target.
"""

import argparse
import contextlib
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

# Of a compiled step against eager PyTorch on the same GPU.
CUDA_TARGET = 1.3
ROUNDS = 3
SMALL = ["resnet18", "unet", "gpt"]
# Batch 256, an image of 2048², and 8 sequences of 1,024 tokens.
LARGE = ["resnet18 bf16 scale=16", "unet bf16 scale=16", "gpt2 bf16"]
ONE_STEP = """
import sys, plait, workloads
workloads.WORKLOADS[sys.argv[2]]()()
for name, count in plait.cpu_fallbacks().items():
    print(f"fallback: {name} ran {count} times on the CPU")
"""


def start(
    code: str, framework: str, mode: str, step: str, device: str, **settings: str
) -> subprocess.Popen[str]:
    name, *options = step.split()
    return subprocess.Popen(
        [sys.executable, "-c", code, framework, name, mode, f"on={device}", *options],
        cwd=Path(__file__).parent,
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def answer(process: subprocess.Popen[str], ask: bool = False) -> float:
    assert process.stdin and process.stdout
    if ask:
        print(file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"{process.args!r} has failed"))


def compare(steps: list[str], device: str) -> bool:
    """Prints the table, and returns whether all is well."""
    peers = {"PyTorch": "eager"} | ({"`torch.compile`": "compile"} if device == "cuda" else {})
    peer_device = device if device == "cuda" else "cpu"
    contenders = {
        "Compiled": ("plait", "compile", device),
        "Eager": ("plait", "eager", device),
        **{title: ("torch", mode, peer_device) for title, mode in peers.items()},
    }
    with contextlib.ExitStack() as stack:
        processes = {
            (step, title): stack.enter_context(
                start("import workloads; workloads.serve()", framework, mode, step, place)
            )
            for step in steps
            for title, (framework, mode, place) in contenders.items()
        }
        checksums = {key: answer(process) for key, process in processes.items()}
        rounds = [
            {key: answer(process, ask=True) for key, process in processes.items()}
            for _ in range(ROUNDS)
        ]

    titles = ["Step", *(f"{title}, ms" for title in contenders), *(f"Against {p}" for p in peers)]
    print("|", " | ".join(titles), "| Spread |\n|" + "---|" * (len(titles) + 1))
    is_well = True
    for step in steps:
        times = {title: [times[step, title] for times in rounds] for title in contenders}
        medians = {title: statistics.median(each) for title, each in times.items()}
        ratios = [medians[peer] / medians["Compiled"] for peer in peers]
        spread = max(max(each) / min(each) for each in times.values()) - 1
        # On CUDA, both frameworks round the operands of convolutions to TensorFloat-32.
        agree = all(
            math.isclose(checksums[step, title], checksums[step, "PyTorch"], rel_tol=2e-3)
            for title in contenders
        )
        is_fast = device != "cuda" or ratios[0] >= CUDA_TARGET
        cells = [*(1e3 * median for median in medians.values()), *ratios]
        print(f"| `{step}` |", *(f"{cell:.2f} |" for cell in cells), f"{spread:.0%} |", end="")
        print("" if agree else " RESULTS DIFFER", "" if is_fast else f"(want {CUDA_TARGET})")
        is_well &= agree and is_fast
    return is_well


def list_plans(steps: list[str], device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        logs = {step: Path(folder, step) for step in steps}
        processes = [
            start(ONE_STEP, "plait", "compile", step, device, PLAIT_WORK_LOG=str(log))
            for step, log in logs.items()
        ]
        for process, (step, log) in zip(processes, logs.items(), strict=True):
            print(f"\n{step}:\n{process.communicate()[0]}", end="")
            for line in log.read_text().splitlines():
                kind, size, detail = line.split(" ", 2)
                if kind == "plan":
                    print(f"plan: {detail}, with a workspace of {int(size):,} bytes")
                elif kind == "fallback":
                    print(f"fallback: {detail}")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", choices=["cuda", "opencl"])
    parser.add_argument("--large", action="store_true", help="bfloat16 at sizes that fill a GPU")
    options = parser.parse_args()
    steps = LARGE if options.large else SMALL
    list_plans(steps, options.device)
    print()
    return 0 if compare(steps, options.device) else 1


if __name__ == "__main__":
    sys.exit(main())
