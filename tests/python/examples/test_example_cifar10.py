"""The CIFAR-10 example, killed and resumed."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import plait

EXAMPLE = Path(__file__).parents[3] / "examples/cifar10.py"
STEPS_PER_EPOCH = 39

pytestmark = pytest.mark.skipif(
    "PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set"
)


def command(checkpoint, workers):
    folder = Path(os.environ["PLAIT_TEST_DATA"]) / "cifar10"
    options = ["--epochs=3", "--width=4", "--save-every=7", f"--workers={workers}"]
    return [sys.executable, EXAMPLE, folder, f"--checkpoint={checkpoint}", *options]


def finish(checkpoint, workers):
    return subprocess.check_output(command(checkpoint, workers), text=True, timeout=600)


# Runs a script, and kills it as soon as it reports a step.
KILLER = """
import builtins, os, re, runpy, signal, sys
last, sys.argv = int(sys.argv[1]), sys.argv[2:]
def watch(text, *_, **__):
    if (saved := re.match(r"step (\\d+)", text)) and int(saved[1]) >= last:
        os.kill(os.getpid(), signal.SIGKILL)
builtins.print = watch
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def kill_after(step, checkpoint, workers):
    """Gives the step of the checkpoint that is left."""
    python, *script = command(checkpoint, workers)
    run = subprocess.run([python, "-c", KILLER, str(step), *script], timeout=600, check=False)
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
