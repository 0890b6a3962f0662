"""Tests a device, times it beside PyTorch, and writes a report.

The parts need no network and no data, and each is stopped before it has taken ten minutes. Each
writes a file of its own, so they can run one at a time; report.md gathers those that are there.
"""

import argparse
import datetime
import platform
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import plait

ROOT = Path(__file__).resolve().parents[1]
LIMIT_SECONDS = 570
# The modules of tests/python in each part.
TESTS = {
    "ops": ["ops/test_op_table"],
    "kernels": [
        "devices/test_device_kernels",
        "devices/test_device_attention",
        "ops/pointwise/test_comparisons",
        "ops/indexing/test_scatter_rows",
        "tensor/test_formats",
    ],
    "runtime": [
        "devices/test_device_runtime",
        "data/test_data",
        "data/test_datapipes",
        "data/test_data_batched",
    ],
    "training": ["devices/test_device_training", "devices/test_device_fusion"],
}
# The options of benchmarks/devices.py in each part.
TIMINGS = {"steps": [], "large-steps": ["--large"]}
PARTS = [*TESTS, *TIMINGS]


def arguments_for(part: str, device: str) -> list[str]:
    """What follows `python` in the part's command."""
    if part in TIMINGS:
        return ["benchmarks/devices.py", f"--device={device}", *TIMINGS[part]]
    files = [f"tests/python/{module}.py" for module in TESTS[part]]
    selection = [] if shutil.which("mpirun") else ["-k", "not mpi"]
    return ["-m", "pytest", "-q", "--tb=short", f"--device={device}", *selection, *files]


def describe(device: str) -> str:
    """The device and the software around it."""
    plait.empty(0, device=device)
    name = getattr(plait, device).get_device_name()
    versions = f"plait {plait.__version__}, Python {platform.python_version()}"
    if device == "cuda":
        versions += f", CUDA {plait.version.cuda}, cuDNN {plait.backends.cudnn.version()}"
    return f"{datetime.date.today()}: {name} ({device}), {versions}"


def run(part: str, device: str) -> tuple[str, str]:
    """Shows the part's output as it comes, and returns its verdict and its report."""
    arguments = arguments_for(part, device)
    start, lines = time.monotonic(), []
    # `timeout` also ends the processes that the command has started.
    command = ["timeout", "--signal=KILL", str(LIMIT_SECONDS), sys.executable, "-u", *arguments]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(f"    {line}")
    verdict = {0: "passed", -signal.SIGKILL: "stopped"}.get(process.returncode, "FAILED")
    heading = f"## {part}: {verdict} after {time.monotonic() - start:.0f} s"
    output = "".join([f"    $ python {' '.join(arguments)}\n", *lines])
    return verdict, f"{heading}\n\n{describe(device)}\n\n{output}"


def main() -> int:
    """Exits 1 unless every part has passed."""
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all of {', '.join(PARTS)}")
    parser.add_argument("--device", default="cuda", choices=["cuda", "opencl"])
    parser.add_argument("--report", type=Path, default=ROOT / "device-report", metavar="FOLDER")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"expected parts among {', '.join(PARTS)}, but got {', '.join(unknown)}")
    try:
        print(describe(options.device), flush=True)
    except plait.UnavailableError as error:
        sys.exit(str(error))
    options.report.mkdir(parents=True, exist_ok=True)
    files = {part: options.report / f"{options.device}-{part}.md" for part in PARTS}
    verdicts = {}
    # The large steps would keep PyTorch busy on the CPU for too long.
    usual = PARTS if options.device == "cuda" else PARTS[:-1]
    for part in options.parts or usual:
        verdicts[part], section = run(part, options.device)
        files[part].write_text(section)
        sections = [file.read_text() for file in files.values() if file.exists()]
        (options.report / "report.md").write_text("\n".join([f"# {options.device}\n", *sections]))
    print(*(f"{part}: {verdict}" for part, verdict in verdicts.items()), sep="\n")
    print(f"The report is {options.report / 'report.md'}")
    return 0 if set(verdicts.values()) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
