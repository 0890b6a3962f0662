"""Runs a program of jobs/ on plait, where no PyTorch is installed, or on PyTorch."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
ORACLE = ROOT / f".venv/lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
# Nothing here reports to anyone.
QUIET = {"WANDB_MODE": "disabled", "HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_TELEMETRY": "1"}


def run(framework, program, *arguments, ranks=1, **variables):
    command = [sys.executable, HERE / "jobs" / program, *arguments]
    if framework == "plait":
        command[1:1] = ["-m", "plait.compat"]
        if ranks > 1:
            command[1:1] = ["-m", "plait.run", "--nproc-per-node", str(ranks)]
    else:
        # Both get the libraries, and what those depend on, from this environment.
        variables["PYTHONPATH"] = os.pathsep.join([sysconfig.get_path("purelib"), str(ORACLE)])
    return subprocess.run(
        command,
        env=os.environ | QUIET | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
