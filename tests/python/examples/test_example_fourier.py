"""The Fourier neural operator, and the solver that it learns from."""

import re
import runpy
import sys
from pathlib import Path

from PIL import Image

import plait
from plait.testing import assert_close

EXAMPLE = str(Path(__file__).parents[3] / "examples/fourier_operator.py")


def test_the_solver_lets_a_taylor_green_vortex_decay_in_place():
    example = runpy.run_path(EXAMPLE)
    wave = plait.cos(plait.arange(example["GRID"]) * (6 * plait.pi / example["GRID"]))
    vortex = (wave[:, None] * wave)[None]
    decay = plait.e ** (-18 * example["VISCOSITY"] * example["DURATION"])
    assert_close(example["simulate"](vortex), decay * vortex)


def test_a_short_training(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "picture.png"
    arguments = ["--flows=48", "--steps=150", "--batch-size=4", f"--picture={picture}"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *arguments])
    runpy.run_path(EXAMPLE, run_name="__main__")
    coarse, fine, unmoved = map(float, re.findall(r": ([0-9.]+)%", capsys.readouterr().out))
    assert max(coarse, fine) < 0.8 * unmoved
    assert Image.open(picture).size == (6 * 132, 4 * 132)
