"""Fuzzes each parser with libFuzzer. Inputs and findings are kept in FOLDER."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
PARSERS = ["checkpoint", "graph", "pytorch", "idx", "cifar", "image", "archive"]
LIMITS = ["-timeout=10", "-rss_limit_mb=2048", "-max_len=16384"]


def survives(name, folder, seconds):
    command = [sys.executable, HERE / "targets.py", name, folder / name, *LIMITS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={folder / name}-"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    deep_frames = r"(?m)^ +#\d\d+ .*\n"
    lines = re.sub(deep_frames, "", done.stdout.decode(errors="replace")).splitlines()
    print(f"{name}:", "\n".join(lines[-60:] if done.returncode else lines[-1:]), flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--seconds", type=int, default=60, help="for each parser")
    parser.add_argument("--only", nargs="+", choices=PARSERS, default=PARSERS)
    given = parser.parse_args()
    subprocess.run([sys.executable, HERE / "seeds.py", given.folder], check=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda name: survives(name, given.folder, given.seconds), given.only)
        )
    sys.exit(0 if all(results) else 1)
