"""The CIFAR-10 example, killed and resumed."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import plait

EXAMPLE = Path(__file__).parents[2] / "examples/cifar10.py"
STEPS_PER_EPOCH = 39

pytestmark = pytest.mark.skipif(
    "PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set"
)


def command(checkpoint, workers):
    folder = Path(os.environ["PLAIT_TEST_DATA"]) / "cifar10"
    options = ["--epochs=3", "--width=4", "--save-every=7", f"--workers={workers}"]
    return [sys.executable, EXAMPLE, folder, f"--checkpoint={checkpoint}", *options]


def finish(checkpoint, workers):
    return subprocess.check_output(command(checkpoint, workers), text=True, timeout=120)


def kill_after(step, checkpoint, workers):
    """Gives the step of the checkpoint that is left."""
    with subprocess.Popen(command(checkpoint, workers), stdout=subprocess.PIPE, text=True) as run:
        for line in run.stdout:
            if (saved := re.match(r"step (\d+)", line)) and int(saved[1]) >= step:
                break
        run.kill()
    assert run.returncode == -signal.SIGKILL
    return plait.load(checkpoint)["step"]


def weights(checkpoint):
    return {name: x.numpy().tobytes() for name, x in plait.load(checkpoint)["model"].items()}


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    printed = finish(unbroken, workers=2)
    # Guessing gives 10%.
    assert float(re.search(r"accuracy: ([0-9.]+)%", printed)[1]) > 20

    first = kill_after(14, broken, workers=2)
    second = kill_after(STEPS_PER_EPOCH + 1, broken, workers=1)
    assert first < second and first % STEPS_PER_EPOCH and second % STEPS_PER_EPOCH
    assert weights(broken) != weights(unbroken)
    resumed = finish(broken, workers=2)
    assert resumed.startswith(f"resuming after step {second}\n")
    assert weights(broken) == weights(unbroken)
    assert resumed.splitlines()[-1] == printed.splitlines()[-1]
