"""Segments an image from disk with `plait.tiled`, beside one that fits in memory.

    tiled.py [SIDE]

Exits 1 if a target is missed.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait._compile import trace

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from unet import UNet  # type: ignore[import-not-found]

WIDTHS = (8, 16, 32, 64)
SIDE = 16384
SIDE_THAT_FITS = 2048
WARM_UPS = 2
RUNS = 20
MOST_MEGABYTES = 1000
LEAST_SPEED = 0.8


def segmenter() -> Callable[[plait.Tensor], plait.Tensor]:
    plait.manual_seed(0)
    model = UNet(WIDTHS).eval()
    return lambda image: model(image[None, None] / 255).argmax(1)[0].byte()


def noise(rows: int, columns: int) -> np.ndarray[Any, Any]:
    return np.random.default_rng(0).integers(256, size=(rows, columns), dtype=np.uint8)


def rates_in_memory() -> list[float]:
    """Pixels a second in each of some runs of a traced graph, which is faster than eager calls."""
    image = plait.tensor(noise(SIDE_THAT_FITS, SIDE_THAT_FITS))
    rates = []
    with plait.no_grad():
        graph = trace(segmenter(), image)
        for _ in range(WARM_UPS + RUNS):
            start = time.perf_counter()
            graph(image)
            rates.append(image.numel() / (time.perf_counter() - start))
    return rates[WARM_UPS:]


def rate_from_disk(path: Path) -> tuple[float, float]:
    """Pixels a second with planning included, and the process's peak memory in MB."""
    image = np.load(path, mmap_mode="r")
    start = time.perf_counter()
    plait.tiled(segmenter())(image, out=path.with_name("labels.npy"))
    rate = image.size / (time.perf_counter() - start)
    return rate, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def write_image(path: Path, side: int) -> None:
    np.save(path, noise(side, side))


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """In a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


if __name__ == "__main__":
    side = int(sys.argv[1]) if len(sys.argv) > 1 else SIDE
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "image.npy")
        alone(write_image, path, side)
        # Before and after, since a shared machine's speed drifts.
        before = alone(rates_in_memory)
        tiled, peak = alone(rate_from_disk, path)
        fitting = statistics.median(before + alone(rates_in_memory))
    print(
        f"{side} x {side} from disk: {tiled / 1e6:.2f} Mpixel/s in {peak:.0f} MB, which is "
        f"{tiled / fitting:.0%} of the {fitting / 1e6:.2f} Mpixel/s of {SIDE_THAT_FITS} x "
        f"{SIDE_THAT_FITS} in memory"
    )
    sys.exit(0 if peak < MOST_MEGABYTES and tiled >= LEAST_SPEED * fitting else 1)
