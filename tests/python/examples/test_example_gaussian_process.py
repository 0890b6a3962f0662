"""The Gaussian process finds the noise and the curve, on plait and on PyTorch."""

import re
import sys
from pathlib import Path

import pytest
from PIL import Image

EXAMPLE = Path(__file__).parents[3] / "examples/gaussian_process.py"


@pytest.mark.parametrize("framework", ["plait", "torch"])
def test_gaussian_process(framework, monkeypatch, capsys, tmp_path):
    picture = tmp_path / "picture.png"
    monkeypatch.setattr(sys, "argv", ["", "--points=150", "--steps=80", f"--picture={picture}"])
    source = re.sub(r"(?m)^(import|from) plait", rf"\1 {framework}", EXAMPLE.read_text())
    exec(compile(source, EXAMPLE, "exec"), {"__name__": "__main__"})
    printed = capsys.readouterr().out
    noise, error = (float(re.findall(rf"{x} ([0-9.]+)", printed)[-1]) for x in ("noise", "error"))
    assert 0.16 < noise < 0.24
    assert error < 0.1
    assert Image.open(picture).size == (900, 450)
