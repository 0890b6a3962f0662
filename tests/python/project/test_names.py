import subprocess
import sys
from pathlib import Path


def test_the_page_of_names_is_current():
    # In a process of its own, since parts of PyTorch add names to others when they are imported.
    command = [sys.executable, Path(__file__).parents[3] / "tools/pytorch_names.py", "--check"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
