"""The language model examples, for a few steps each."""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
@pytest.mark.parametrize("name", ["char_gpt.py", "lstm_lm.py"])
def test_learns_and_samples(name, monkeypatch, capsys, tmp_path):
    text = (Path(os.environ["PLAIT_TEST_DATA"]) / "text/tinyshakespeare.txt").read_text()[:20000]
    (tmp_path / "text.txt").write_text(text)
    arguments = [str(tmp_path / "text.txt"), "--steps=60", "--batch-size=4", "--sample=80"]
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    report, sample = capsys.readouterr().out.split("\n\n", 1)
    # The frequencies of the characters alone give 3.3.
    assert float(re.search("validation loss: ([0-9.]+)", report)[1]) < 3.1
    assert len(sample) > 80
    assert set(sample) <= set(text)
