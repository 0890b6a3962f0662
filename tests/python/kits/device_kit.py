"""What tests need to run on devices."""

import os
from pathlib import Path

import plait

BUILD = Path(__file__).parents[3] / "build"
TOY = BUILD / "tests/cpp/libtoy_device.so"
MOCK_CUDA = {"PLAIT_CUDA_PATH": str(BUILD / "tests/cuda"), "PLAIT_CACHE_DIR": ""}


def prepare(name):
    """Makes a device ready for comparisons with the CPU."""
    if name == "toy":
        plait.load_device(os.environ.get("PLAIT_TOY_DEVICE", TOY))
        plait.set_cpu_fallback("allow")
    plait.backends.cudnn.allow_tf32 = False
    plait.empty(0, device=name)
