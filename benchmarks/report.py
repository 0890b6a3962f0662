"""Times every workload beside its peers, and rewrites the table and the chart of the manual.

Exits 1 if a target is missed, or if two frameworks disagree on a result.
"""

import argparse
import math
import os
import re
import statistics
import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from timeit import repeat

from compare import TUNED_MALLOC, run, typical
from matplotlib import rcParams
from matplotlib.figure import Figure

import plait

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs/performance.md"
MAIN = ["mlp", "cnn", "resnet18", "unet", "gpt"]
SHAPES = ["bottleneck", "mobilenet", "unet3d", "lstm", "vit", "odd"]
INFERENCE = ["classify", "decode"]
OTHER_PEERS = {"mlp": "jax", "gpt": "jax", "classify": "onnxruntime", "decode": "onnxruntime"}
PEER_NAMES = {"jax": "JAX", "onnxruntime": "ONNX Runtime"}
# A workload, its options, and the least speed of its compiled form against the best PyTorch.
CASES: list[tuple[str, list[str], float]] = [
    *((name, [], 1.25) for name in MAIN),
    *((name, ["bf16"], 1.2) for name in MAIN),
    *((name, [], 1) for name in SHAPES + INFERENCE),
]
LEAST_MEAN = 1.7

Result = dict[str, float]


@dataclass
class Row:
    label: str
    target: float
    # The median run of each: `eager`, `compiled`, `tuned`, `inductor`, and any other peer.
    runs: dict[str, Result]
    share: float

    def seconds(self, *kinds: str) -> float:
        return min(self.runs[kind]["median"] for kind in kinds if kind in self.runs)

    def speed(self) -> float:
        return self.seconds("tuned", "inductor") / self.seconds("compiled")

    def remarks(self) -> list[str]:
        """What a reader should not overlook."""
        found = [f"misses {self.target}"] if self.speed() < self.target else []
        if self.seconds("eager") > self.seconds("tuned"):
            found.append("eager PyTorch beats eager plait")
        for peer, name in PEER_NAMES.items():
            if peer in self.runs and self.seconds(peer) < self.seconds("compiled"):
                found.append(f"{name} wins")
        return found

    def agrees(self) -> bool:
        tolerance = 2e-2 if "bf16" in self.label else 1e-3
        expected = self.runs["tuned"]["checksum"]
        return all(
            math.isclose(r["checksum"], expected, rel_tol=tolerance) for r in self.runs.values()
        )


def has_bfloat16() -> bool:
    return "bf16" in Path("/proc/cpuinfo").read_text()


def fastest_rate(dtype: plait.dtype) -> float:
    """Of large matrix products, in operations a second."""
    x = plait.randn(2048, 2048).to(dtype)
    return 2 * 2048**3 / statistics.median(repeat(lambda: x @ x, number=1, repeat=20))


def measure(
    name: str, options: list[str], target: float, rate: float, settings: argparse.Namespace
) -> Row:
    script = HERE / "workloads.py"
    commands = {
        "eager": ("plait", "eager"),
        "compiled": ("plait", "trace" if name == "decode" else "compile"),
        "tuned": ("torch", "channels_last"),
    }
    if settings.inductor == "all" or (settings.inductor == "main" and name in MAIN):
        commands["inductor"] = "torch", "compile"
    if name in OTHER_PEERS and not options:
        commands[OTHER_PEERS[name]] = OTHER_PEERS[name], "eager"
    rounds: dict[str, list[Result]] = {kind: [] for kind in commands}
    for _ in range(settings.rounds):
        for kind, (framework, mode) in commands.items():
            env = TUNED_MALLOC if framework == "torch" else {}
            if name in INFERENCE:
                env = env | {"TORCHINDUCTOR_FREEZING": "1"}
            rounds[kind].append(run(script, framework, [name, mode, *options], env))
    runs = {kind: typical(results) for kind, results in rounds.items()}
    operations = run(script, "torch", [name, "count"], {})["operations"]
    row = Row(
        " ".join([name, *options]), target, runs, operations / runs["compiled"]["median"] / rate
    )
    print(line_for(row), "" if row.agrees() else "RESULTS DIFFER", flush=True)
    return row


def line_for(row: Row) -> str:
    def milliseconds(kind: str) -> str:
        return f"{float(f'{row.seconds(kind) * 1e3:.3g}'):g}" if kind in row.runs else ""

    others = [
        f"{name} {milliseconds(peer)}" for peer, name in PEER_NAMES.items() if peer in row.runs
    ]
    cells = [f"`{row.label}`", *map(milliseconds, ("eager", "compiled", "tuned", "inductor"))]
    cells += [f"**{row.speed():.2f}**", f"{row.share:.0%}", "; ".join(others + row.remarks())]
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
        default="all",
        help="which workloads also try torch.compile, which is slow to start",
    )
    settings = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(plait.get_num_threads())
    rates = [fastest_rate(dtype) for dtype in (plait.float32, plait.bfloat16)]
    # Where bfloat16 is only emulated, nobody trains in it, and PyTorch takes minutes for a step.
    cases = [case for case in CASES if "bf16" not in case[1] or has_bfloat16()]
    rows = [measure(*case, rates["bf16" in case[1]], settings) for case in cases]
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
        "| Share of the limit | Other peers, and losses |",
        "|---|---|---|---|---|---|---|---|",
        *map(line_for, rows),
        "",
        f"The geometric mean of the first five ratios is {mean:.2f}; its target is {LEAST_MEAN}.",
    ]
    print(lines[-1])
    if not all(row.agrees() for row in rows):
        sys.exit("The manual is left as it is, since results differ")
    before, _, after = PAGE.read_text().split("<!-- measured -->")
    PAGE.write_text("<!-- measured -->".join([before, "\n" + "\n".join(lines) + "\n", after]))
    draw(rows)
    slow_eager = any(
        row.seconds("eager") > row.seconds("tuned") for row in rows if row.label in MAIN
    )
    return int(mean < LEAST_MEAN or slow_eager or any(row.speed() < row.target for row in rows))


if __name__ == "__main__":
    sys.exit(main())
