"""Each library's job: its results beside those that PyTorch gave, and its speed."""

import ast
import json
import math
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare import TUNED_MALLOC

from environments import HERE, run

EXPECTED = HERE / "expected.json"
NAMES = sorted(path.stem.removeprefix("with_") for path in HERE.glob("jobs/with_*.py"))
OFFLINE = 77


class Offline(Exception):
    """A published model is neither cached nor within reach."""


def result_of(framework, name, mode, **variables):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "result.json")
        done = run(framework, f"with_{name}.py", mode, path, **variables)
        if done.returncode == OFFLINE:
            raise Offline(done.stdout.splitlines()[-1])
        if done.returncode:
            raise RuntimeError(f"{name} failed on {framework}:\n{done.stdout[-4000:]}")
        return json.loads(path.read_text())


def agrees(key, found, expected):
    """Floats may differ by a share of the largest among them, and anything else not at all."""
    numbers = [expected] if isinstance(expected, float) else expected
    if not (isinstance(numbers, list) and all(isinstance(x, float) for x in numbers)):
        return found == expected
    room = (2e-2 if "bfloat16" in key else 2e-4) * max(map(abs, numbers))
    pairs = zip(found if isinstance(found, list) else [found], numbers, strict=True)
    return all(math.isclose(a, b, abs_tol=room) for a, b in pairs)


def verdict(name):
    expected = json.loads(EXPECTED.read_text())[name]
    try:
        found = result_of("plait", name, "check", OMP_NUM_THREADS="1")
    except Offline as reason:
        return True, f"{name}: skipped, as {reason}"
    except RuntimeError as error:
        return False, str(error)
    faults = [
        f"\n  {key}: expected {value}, but got {found.get(key)}"
        for key, value in expected.items()
        if key not in found or not agrees(key, found[key], value)
    ]
    return not faults, f"{name}: {''.join(faults) or f'{len(expected)} results agree'}"


def check(names):
    workers = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "2"))
    passed = True
    with ThreadPoolExecutor(min(workers, 8)) as pool:
        for is_right, text in pool.map(verdict, names):
            print(text, flush=True)
            passed &= is_right
    return passed & (names != NAMES or runs_split())


def runs_split():
    done = run("plait", "split_models.py", ranks=3)
    print(done.stdout[-4000:] if done.returncode else "timm and monai: split models agree")
    return done.returncode == 0


def record(names):
    expected = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}
    for name in names:
        expected[name] = result_of("torch", name, "check", OMP_NUM_THREADS="1")
        blocks = (
            f'"{name}": {{\n'
            + ",\n".join(f"  {json.dumps(key)}: {json.dumps(x)}" for key, x in results.items())
            + "\n}"
            for name, results in sorted(expected.items())
        )
        EXPECTED.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def description(name):
    """What is checked and what is timed, from the job's docstring."""
    text = ast.get_docstring(ast.parse((HERE / f"jobs/with_{name}.py").read_text()))
    checked, _, timed = " ".join(text.split()).partition(" Timed: ")
    return checked.rstrip("."), timed.rstrip(".")


def times(name):
    """The median seconds of plait and of PyTorch, over three rounds in which they take turns."""
    rounds = [
        (result_of("plait", name, "time"), result_of("torch", name, "time", **TUNED_MALLOC))
        for _ in range(3)
    ]
    return tuple(map(statistics.median, zip(*rounds, strict=True)))
