"""Times every workload beside its peers, and rewrites the table and the chart of the manual.

Exits 1 if a target is missed, or if two frameworks disagree on a result.
"""

import argparse
import contextlib
import math
import os
import re
import statistics
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from timeit import repeat

from compare import TUNED_MALLOC, run
from matplotlib import rcParams
from matplotlib.figure import Figure

import plait
from devices import answer, start

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
SERVE = "import field, workloads; workloads.WORKLOADS |= field.WORKLOADS; workloads.serve()"
STEPS = ["mlp", "cnn", "resnet18", "unet", "gpt"]
FIELD = ["efficient", "diffusion", "llama", "graph", "wavenet", "gru", "organ", "upscale"]
FIELD += ["physics", "policy", "sentences"]
MAIN = STEPS + FIELD
SHAPES = ["bottleneck", "mobilenet", "unet3d", "lstm", "vit", "odd"]
INFERENCE = ["classify", "decode"]
OTHER_PEERS = {"mlp": "jax", "gpt": "jax", "classify": "onnxruntime", "decode": "onnxruntime"}
PEER_NAMES = {"jax": "JAX", "onnxruntime": "ONNX Runtime"}
# A workload, its options, and the least speed of its compiled form against the best PyTorch.
CASES: list[tuple[str, list[str], float]] = [
    *((name, [], 1.5) for name in MAIN),
    *((name, ["bf16"], 1.2) for name in STEPS),
    *((name, [], 1) for name in SHAPES + INFERENCE),
]
# Of the main workloads: the geometric mean, and the speed of each in eager mode.
LEAST_MEAN = 2.3
LEAST_EAGER = 1.3


@dataclass
class Row:
    label: str
    target: float
    # Each round's median seconds for `eager`, `compiled`, `tuned`, `inductor`, and any other peer.
    rounds: dict[str, list[float]]
    checksums: dict[str, float]
    # What its products and convolutions would take at the machine's limit.
    least_seconds: float

    def seconds(self, kind: str) -> float:
        return statistics.median(self.rounds[kind])

    def peer(self) -> str:
        return min({"tuned", "inductor"} & self.rounds.keys(), key=self.seconds)

    def speeds(self, kind: str = "compiled") -> list[float]:
        return [b / a for a, b in zip(self.rounds[kind], self.rounds[self.peer()], strict=True)]

    def speed(self, kind: str = "compiled") -> float:
        return self.seconds(self.peer()) / self.seconds(kind)

    def misses(self) -> list[str]:
        found = []
        if self.speed() < self.target:
            cap = self.seconds(self.peer()) / self.least_seconds
            found.append(
                f"misses {self.target}" + f", capped at {cap:.2f}" * (1 < cap < LEAST_MEAN)
            )
        if self.label in MAIN and self.speed("eager") < LEAST_EAGER:
            found.append(f"eager misses {LEAST_EAGER}")
        return found

    def remarks(self) -> list[str]:
        """What a reader should not overlook."""
        return self.misses() + [
            f"{name} wins"
            for peer, name in PEER_NAMES.items()
            if peer in self.rounds and self.seconds(peer) < self.seconds("compiled")
        ]

    def agrees(self) -> bool:
        tolerance = 2e-2 if "bf16" in self.label else 1e-3
        expected = self.checksums["tuned"]
        return all(math.isclose(x, expected, rel_tol=tolerance) for x in self.checksums.values())


def has_bfloat16() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def fastest_rate(dtype: plait.dtype) -> float:
    """Of large matrix products, in operations a second."""
    x = plait.randn(2048, 2048).to(dtype)
    return 2 * 2048**3 / statistics.median(repeat(lambda: x @ x, number=1, repeat=20))


def count_operations(name: str) -> float:
    # PyTorch's counter cannot follow a gradient with respect to an input.
    if name == "physics":
        return 0
    return run(HERE / "field.py", "torch", [name, "count"], {})["operations"]


def measure(
    name: str, options: list[str], target: float, rate: float, settings: argparse.Namespace
) -> Row:
    label = " ".join([name, *options])
    commands = {
        "eager": ("plait", "eager"),
        "compiled": ("plait", "trace" if name == "decode" else "compile"),
        "tuned": ("torch", "channels_last"),
    }
    if settings.inductor == "all" or (settings.inductor == "main" and label in MAIN):
        commands["inductor"] = "torch", "compile"
    if name in OTHER_PEERS and not options:
        commands[OTHER_PEERS[name]] = OTHER_PEERS[name], "eager"
    rounds: dict[str, list[float]] = {kind: [] for kind in commands}
    with contextlib.ExitStack() as stack:
        processes = {}
        for kind, (framework, mode) in commands.items():
            env = TUNED_MALLOC if framework == "torch" else {}
            if name in INFERENCE:
                env = env | {"TORCHINDUCTOR_FREEZING": "1"}
            processes[kind] = stack.enter_context(
                start(SERVE, framework, mode, label, "cpu", **env)
            )
        operations = count_operations(name)
        checksums = {kind: answer(process) for kind, process in processes.items()}
        for _ in range(settings.rounds):
            for kind, process in processes.items():
                rounds[kind].append(answer(process, ask=True))
    row = Row(label, target, rounds, checksums, max(operations, 1) / rate)
    print(line_for(row), "" if row.agrees() else "RESULTS DIFFER", flush=True)
    return row


def line_for(row: Row) -> str:
    def milliseconds(kind: str) -> str:
        return f"{float(f'{row.seconds(kind) * 1e3:.3g}'):g}" if kind in row.rounds else ""

    others = [
        f"{name} {milliseconds(peer)}" for peer, name in PEER_NAMES.items() if peer in row.rounds
    ]
    cells = [f"`{row.label}`", *map(milliseconds, ("eager", "compiled", "tuned", "inductor"))]
    spread = f"{min(row.speeds()):.2f} to {max(row.speeds()):.2f}"
    cells += [f"**{row.speed():.2f}**", spread, f"{row.speed('eager'):.2f}"]
    share = row.least_seconds / row.seconds("compiled")
    cells += [f"{share:.0%}" if share >= 0.005 else "", "; ".join(others + row.remarks())]
    return f"| {' | '.join(cells)} |"


def draw(rows: list[Row]) -> None:
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "plait"})
    figure = Figure(figsize=(6.4, 0.25 * len(rows) + 0.8), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.label for row in rows], [row.speed() for row in rows], color="#3b74b0")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.1, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speed of compiled plait, where the best PyTorch is 1")
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--inductor",
        choices=["all", "main", "none"],
        default="main",
        help="which workloads also try torch.compile, which is slow to start",
    )
    parser.add_argument("--only", nargs="+", help="times these workloads, and writes nothing")
    settings = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(plait.get_num_threads())
    rates = [fastest_rate(dtype) for dtype in (plait.float32, plait.bfloat16)]
    # Where bfloat16 is only emulated, nobody trains in it, and PyTorch takes minutes for a step.
    cases = [case for case in CASES if "bf16" not in case[1] or has_bfloat16()]
    cases = [case for case in cases if not settings.only or case[0] in settings.only]
    rows = [measure(*case, rates["bf16" in case[1]], settings) for case in cases]
    if settings.only:
        return int(any(row.misses() or not row.agrees() for row in rows))
    mean = statistics.geometric_mean(row.speed() for row in rows if row.label in MAIN)
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[:1]
    peers = ", ".join(
        f"{name} {version(peer)}" for peer, name in {"torch": "PyTorch", **PEER_NAMES}.items()
    )
    lines = [
        f"Machine: {plait.get_num_threads()} cores of {''.join(processor) or 'a processor'} with "
        f"{plait.cpu.capability()}. Large matrix products reach {rates[0] / 1e9:.0f} GFLOP/s"
        + (f", and {rates[1] / 1e9:.0f} in bfloat16." if has_bfloat16() else "."),
        f"Peers: {peers}. Rounds: {settings.rounds}.",
        "",
        "| Workload | plait, ms | Compiled | Tuned PyTorch | `torch.compile` | Ratio "
        "| Its rounds | Eager ratio | Share of the limit | Other peers, and losses |",
        "|---" * 10 + "|",
        *map(line_for, rows),
        "",
        f"The geometric mean of the first {len(MAIN)} ratios is {mean:.2f}; "
        f"its target is {LEAST_MEAN}.",
    ]
    print(lines[-1])
    if not all(row.agrees() for row in rows):
        sys.exit("The manual is left as it is, since results differ")
    before, _, after = PAGE.read_text().split("<!-- measured -->")
    PAGE.write_text("<!-- measured -->".join([before, "\n" + "\n".join(lines) + "\n", after]))
    draw(rows)
    return int(mean < LEAST_MEAN or any(row.misses() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
