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


def outcome(function, arguments, device):
    """The results and then the gradients, on the CPU."""
    arguments = [x.to(device, copy=True).requires_grad_(x.is_floating_point()) for x in arguments]
    plait.manual_seed(1)
    results = function(*arguments)
    results = [results] if plait.is_tensor(results) else list(results)
    assert {y.device for y in results} == {arguments[0].device}
    if live := [y for y in results if y.requires_grad]:
        plait.autograd.backward(live, [plait.randn(y.shape).to(y) for y in live])
    return [y.detach().cpu() for y in (*results, *(x.grad for x in arguments)) if y is not None]
