"""Tiles give the whole drawing's result, and sliding windows do not."""

import re
import runpy
import sys
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).parents[3] / "examples"


def test_tiled_unet(monkeypatch, capsys, tmp_path):
    picture = tmp_path / "picture.png"
    options = ["--steps=15", "--size=384", "--memory=6MB", f"--picture={picture}"]
    monkeypatch.setattr(sys, "argv", ["", *options])
    monkeypatch.syspath_prepend(EXAMPLES)
    runpy.run_path(str(EXAMPLES / "tiled_unet.py"), run_name="__main__")
    tiles, windows = map(int, re.findall(r"at most (\d+)", capsys.readouterr().out))
    assert tiles <= 1
    assert windows > 10
    assert Image.open(picture).size == (1552, 388)
