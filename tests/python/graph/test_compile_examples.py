"""Each example takes the same first steps with --compile as without."""

import os
import runpy
import sys
from pathlib import Path

import pytest

import plait
from graph_kit import graph_runs
from plait.testing import assert_close

EXAMPLES = Path(__file__).parents[3] / "examples"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
DATA = Path(os.environ.get("PLAIT_TEST_DATA", "PLAIT_TEST_DATA"))
STEPS = 20

ARGUMENTS = {
    "char_gpt.py": [DATA / "text/tinyshakespeare.txt", "--batch-size=2"],
    "lstm_lm.py": [DATA / "text/tinyshakespeare.txt", "--batch-size=2"],
    "unet.py": [DATA / "membranes", "--crop=32", "--batch-size=2"],
    "spatial_unet.py": [DATA / "membranes", "--size=32"],
    "cifar10.py": [DATA / "cifar10", "--width=4", "--batch-size=16", "--workers=0"],
    "physics_informed.py": ["--points=200"],
    "vae.py": [FASHION_MNIST, "--batch-size=8"],
    "fourier_operator.py": ["--flows=4", "--batch-size=2"],
    "dcgan.py": [FASHION_MNIST, "--batch-size=8"],
    "gaussian_process.py": ["--points=200"],
}


class Enough(Exception):
    pass


def first_losses(name, dtype, flags, monkeypatch):
    losses, compile = [], plait.compile

    def recording_compile(**options):
        def decorate(function):
            step = compile(function, **options)

            def call(*args):
                args = [
                    x.to(dtype) if plait.is_tensor(x) and x.is_floating_point() else x for x in args
                ]
                result = step(*args)
                parts = result if isinstance(result, tuple) else [result]
                losses.append([part.detach() for part in parts if plait.is_tensor(part)])
                if len(losses) == STEPS:
                    raise Enough
                return result

            return call

        assert options["fullgraph"]
        return decorate

    def run():
        with pytest.raises(Enough):
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    with monkeypatch.context() as patch:
        patch.syspath_prepend(EXAMPLES)
        # The spatial example calls init_process_group.
        patch.setattr(plait.distributed._joining, "_is_initialized", False)
        patch.setattr(plait, "compile", recording_compile)
        patch.setattr(sys, "argv", [name, *map(str, ARGUMENTS[name]), *flags])
        plait.set_default_dtype(dtype)
        try:
            return graph_runs(run)[0], losses
        finally:
            plait.set_default_dtype(plait.float32)


@pytest.mark.parametrize("dtype", [plait.float64, plait.float32], ids=str)
@pytest.mark.parametrize("name", ARGUMENTS)
def test_first_losses(name, dtype, monkeypatch):
    if isinstance(ARGUMENTS[name][0], Path) and not ARGUMENTS[name][0].exists():
        pytest.skip(f"{ARGUMENTS[name][0]} is missing")
    none, expected = first_losses(name, dtype, [], monkeypatch)
    graphs, actual = first_losses(name, dtype, ["--compile"], monkeypatch)
    # An op that checks computed values ends a graph before the backward pass or the next write.
    assert none == 0 and STEPS <= graphs <= 4 * STEPS
    if dtype == plait.float64:
        assert_close(actual, expected, rtol=0, atol=1e-8)
    else:
        assert_close(actual[:3], expected[:3], rtol=0, atol=1e-4)


def test_every_example_that_trains_is_listed():
    without_compile = ["check_cluster.py", "tiled_unet.py"]
    assert {*ARGUMENTS, *without_compile} == {path.name for path in EXAMPLES.glob("*.py")}
