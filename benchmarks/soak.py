"""Trains with workers, evaluation and checkpoints for a long time, and exits 1 if memory grows."""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import plait
from plait import nn
from plait.utils.data import DataLoader, Dataset

#: Between the highest readings of the second and the last quarter of the run.
MOST_GROWTH_IN_MIB = 4


class Noise(Dataset[tuple[plait.Tensor, int]]):
    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> tuple[plait.Tensor, int]:
        return plait.randn(1, 16, 16), index % 10


def resident_mib(pid: int | str) -> float:
    """Of a process and its descendants, which divide the pages that they share."""
    (own,) = re.findall(r"^Pss_Anon: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return int(own) / 1024 + sum(map(resident_mib, children))


def readings(seconds: float, checkpoint: Path) -> list[float]:
    """The memory after each epoch. Training's workers last, and evaluation's start each time."""
    layers = [nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 10)]
    model = nn.Sequential(*layers)
    optimizer = plait.optim.AdamW(model.parameters())
    training = DataLoader(Noise(), 32, shuffle=True, num_workers=2, persistent_workers=True)
    evaluation = DataLoader(Noise(), 64, num_workers=1)

    def step(images: plait.Tensor, labels: plait.Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    found: list[float] = []
    steps, end = (step, plait.compile(step, fullgraph=True)), time.monotonic() + seconds
    while time.monotonic() < end:
        model.train()
        for batch in training:
            steps[len(found) % 2](*batch)
        model.eval()
        for images, _ in evaluation:
            model(images).argmax(1).tolist()
        plait.save(model.state_dict(), checkpoint)
        found.append(resident_mib(os.getpid()))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev bench soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    with tempfile.TemporaryDirectory() as folder:
        sizes = readings(60 * parser.parse_args().minutes, Path(folder, "checkpoint"))
    peaks = [max(sizes[i * len(sizes) // 4 : (i + 1) * len(sizes) // 4]) for i in range(4)]
    print(f"{len(sizes)} epochs; most MiB in each quarter:", *(f"{peak:.1f}" for peak in peaks))
    sys.exit(0 if peaks[3] - peaks[1] <= MOST_GROWTH_IN_MIB else 1)
