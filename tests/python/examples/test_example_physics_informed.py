import re
import runpy
import sys
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLE = str(Path(__file__).parents[3] / "examples/physics_informed.py")


def test_lbfgs_finishes_what_adam_began(monkeypatch, capsys, tmp_path):
    options = ["--points=400", "--steps=100", "--iterations=300", f"--picture={tmp_path}/flow.png"]
    monkeypatch.setattr(sys, "argv", [EXAMPLE, *options])
    runpy.run_path(EXAMPLE, run_name="__main__")
    after_adam, at_last = map(float, re.findall(r"error ([0-9.]+)%", capsys.readouterr().out))
    assert at_last < min(5, after_adam / 3)
    assert Image.open(tmp_path / "flow.png").size == (3 * 264, 280)


def test_the_reference_solves_the_equation():
    example = runpy.run_path(EXAMPLE)
    u, h = example["exact_flow"], 1e-4
    x, t = np.meshgrid(np.linspace(-1, 1, 41), np.linspace(0.05, 1, 9))
    u_t, u_x = (u(x, t + h) - u(x, t - h)) / (2 * h), (u(x + h, t) - u(x - h, t)) / (2 * h)
    u_xx = (u(x + h, t) - 2 * u(x, t) + u(x - h, t)) / h**2
    np.testing.assert_allclose(u_t + u(x, t) * u_x, example["VISCOSITY"] * u_xx, atol=1e-3)
    np.testing.assert_allclose(u(x, 0 * t), -np.sin(np.pi * x), atol=1e-12)
    np.testing.assert_allclose(u(x, t)[:, [0, -1]], 0, atol=1e-12)
