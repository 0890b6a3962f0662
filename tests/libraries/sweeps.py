"""Compares plait with PyTorch over many architectures; jobs/sweep.py runs them."""

import os
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import numpy as np

from environments import ROOT, run

LIBRARIES = ("transformers", "timm")
TOLERANCE = 2e-3
#: Some models compute in float32 in places, whatever their dtype.
TOLERANCE_IN_FLOAT64 = 1e-4
MOST_RAISING = 0.05


def largest_difference(found, expected):
    """Relative to each array's size, or for a gradient that nearly cancels to the typical one's."""
    if {key: found[key].shape for key in found} != {key: expected[key].shape for key in expected}:
        return np.inf, f"the shapes or names, such as {sorted(set(found) ^ set(expected))[:3]}"

    def size(values):
        return np.sqrt(np.mean(values**2)) if values.size else 0.0

    sizes = [size(values) for key, values in expected.items() if key.startswith("gradient")]
    floor = 1e-2 * np.median([each for each in sizes if each > 0] or [0.0])

    def difference(key):
        least = floor if key.startswith("gradient") else 0.0
        error = size(np.nan_to_num(found[key], nan=1e9) - np.nan_to_num(expected[key], nan=1e9))
        return error / max(size(expected[key]), least, 1e-30)

    return max((difference(key), key) for key in expected)


def run_all(framework, library, folder, names):
    workers = min(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "2")), 8) if names else 1

    def run_share(share):
        done = run(framework, "sweep.py", library, folder, *share, OMP_NUM_THREADS="1")
        assert done.returncode == 0, done.stdout[-4000:]

    shares = [names[start::workers] for start in range(min(workers, len(names)) or 1)]
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(run_share, shares))


def compare(library, folder, names, tolerance):
    """Runs plait, and sorts the names by the outcome."""
    run_all("plait", library, folder / "plait", names)
    outcomes = defaultdict(list)
    for name in names:
        if (error := folder / f"plait/{name}.txt").exists():
            outcomes["raise"].append(name)
            print(f"{name} raises {error.read_text().strip().splitlines()[-1][:300]}")
            continue
        arrays = (dict(np.load(folder / f"{each}/{name}.npz")) for each in ("plait", "torch"))
        difference, where = largest_difference(*arrays)
        outcomes["agree" if difference <= tolerance else "differ"].append(name)
        if difference > tolerance:
            print(f"{name} differs by {difference:.2g} in {where}")
    return outcomes


def sweep(library, names=()):
    """The architectures that PyTorch runs, by what plait does with them."""
    # PyTorch's results are kept for the next time.
    folder = ROOT / f"build-libraries/sweeps/{library}-{version(library)}"
    run_all("torch", library, folder / "torch", list(names))
    usable = sorted(path.stem for path in folder.glob("torch/*.npz") if "@" not in path.stem)
    usable = [name for name in usable if not names or name in names]
    shutil.rmtree(folder / "plait", ignore_errors=True)
    outcomes = compare(library, folder, usable, TOLERANCE)
    # Rounding can flip a ReLU or a maximum, which moves a deep model's gradients by percents.
    if doubles := [f"{name}@float64" for name in outcomes["differ"]]:
        run_all("torch", library, folder / "torch", doubles)
        for name in compare(library, folder, doubles, TOLERANCE_IN_FLOAT64)["agree"]:
            outcomes["differ"].remove(name := name.partition("@")[0])
            outcomes["agree in float64"].append(name)
    counts = ", ".join(f"{len(found)} {kind}" for kind, found in outcomes.items())
    print(f"{library}: of {len(usable)} architectures, {counts}")
    return outcomes


def is_good(outcomes):
    total = sum(map(len, outcomes.values()))
    return total > 0 and not outcomes["differ"] and len(outcomes["raise"]) <= MOST_RAISING * total
