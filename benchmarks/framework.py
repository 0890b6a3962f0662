"""The framework and the options that the command line of `workloads.py` names."""

import importlib
import resource
import sys
from typing import Any

import numpy as np

RUNNER = sys.argv[1]
# The other peers take their models and weights from PyTorch.
fw = importlib.import_module("plait" if RUNNER == "plait" else "torch")
nn = fw.nn
F = nn.functional
MODE = sys.argv[3] if len(sys.argv) > 3 else "eager"
BF16 = "bf16" in sys.argv[4:]
_settings = dict(word.split("=") for word in sys.argv[4:] if "=" in word)
DEVICE = _settings.get("on", "cpu")
SCALE = int(_settings.get("scale", 1))
rng = np.random.default_rng(7)

# The framework is chosen at run time, so its types are unknown.
Tensor = Any
Module = Any
Optimizer = Any


def peak_megabytes() -> int:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


IMPORT_MEGABYTES = peak_megabytes()


def floats(*shape: int) -> Tensor:
    return fw.from_numpy(rng.standard_normal(shape, dtype=np.float32)).to(DEVICE)


def ints(high: int, *shape: int) -> Tensor:
    return fw.from_numpy(rng.integers(0, high, shape)).to(DEVICE)
