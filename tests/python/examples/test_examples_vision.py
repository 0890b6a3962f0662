"""The U-Net, VAE and DCGAN examples, for a few steps each."""

import os
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

EXAMPLES = Path(__file__).parents[3] / "examples"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
needs_fashion_mnist = pytest.mark.skipif(
    not FASHION_MNIST.is_dir(), reason="Debian's dataset-fashion-mnist is not installed"
)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Gives what the example printed, and its picture."""

    def run(name, *arguments):
        picture = tmp_path / "picture.png"
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments), f"--picture={picture}"])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out, np.asarray(Image.open(picture))

    return run


def figure(name, printed):
    return float(re.findall(rf"{name} ([0-9.]+)", printed)[-1])


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
def test_unet(run):
    folder = Path(os.environ["PLAIT_TEST_DATA"]) / "membranes"
    printed, picture = run("unet.py", folder, "--steps=40", "--crop=48")
    assert figure("loss", printed) < 0.5
    assert figure("accuracy:", printed) > 80
    assert picture.shape == (3 * 260, 6 * 260)


@needs_fashion_mnist
def test_vae(run):
    printed, picture = run("vae.py", FASHION_MNIST, "--steps=40", "--batch-size=32")
    # An untrained model needs 784 * log(2) = 543 nats.
    assert figure("reconstruction", printed) < 350
    assert picture.shape == (8 * 58, 8 * 58)


@needs_fashion_mnist
def test_dcgan(run):
    printed, picture = run("dcgan.py", FASHION_MNIST, "--steps=20", "--batch-size=16")
    # A discriminator that guesses has a loss of 2 * log(2) = 1.39.
    assert 0 < figure("discriminator", printed) < 1.3
    assert picture.shape == (8 * 58, 8 * 58)
