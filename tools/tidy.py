"""Runs clang-tidy on the given C++ files, or on all, and skips those that are known to pass.

A pass is recorded in the user's cache folder under a hash of all that it depends on: the tool, its
configuration, the compiler's flags, and the text of the file and of every header that it includes.
The hash leaves out the checkout's location, so every clone shares the records.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
RECORDS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait" / "tidy"
# The later lines describe the processor.
TOOL_VERSION = subprocess.check_output(["clang-tidy", "--version"], text=True).split("Default")[0]


@dataclass(frozen=True)
class Unit:
    """A source file and how it is compiled."""

    source: Path
    compiler: str
    flags: list[str]


def find_units() -> list[Unit]:
    """The project's own files in the build, and the examples, which are projects of their own."""
    units = []
    for entry in json.loads((ROOT / "build" / "compile_commands.json").read_text()):
        compiler, *flags = shlex.split(entry["command"])
        source = Path(entry["file"])
        if any(source.is_relative_to(ROOT / folder) for folder in ("src", "python", "tests")):
            # clang cannot read g++'s precompiled header, and each file must do without it anyway.
            if "-include" in flags:
                del flags[flags.index("-include") : flags.index("-include") + 2]
            units.append(Unit(source, compiler, flags[: flags.index("-o")]))
    for source in ROOT.glob("examples/*/*.cpp"):
        units.append(Unit(source, units[0].compiler, ["-std=c++20", f"-I{ROOT}/include"]))
    return units


@functools.cache
def file_hash(path: str | Path) -> str:
    """The hash of a file's contents."""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def record_for(unit: Unit) -> Path:
    """The file whose existence says that the unit passes as it now is."""
    rule = subprocess.check_output([unit.compiler, *unit.flags, "-M", unit.source], text=True)
    _, *inputs = shlex.split(rule.replace("\\\n", " "))
    facts = [TOOL_VERSION, file_hash(CONFIG), *unit.flags]
    facts += [f"{path} {file_hash(path)}" for path in inputs]
    return RECORDS / hashlib.sha256("\n".join(facts).replace(str(ROOT), "").encode()).hexdigest()


def check(unit: Unit) -> str:
    """Prints the unit's findings, and returns "known", "passed" or "failed"."""
    record = record_for(unit)
    if record.exists():
        return "known"
    done = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={CONFIG}", unit.source, "--", *unit.flags],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        print(f"{unit.source.relative_to(ROOT)}:\n{done.stdout or done.stderr}", flush=True)
        return "failed"
    record.touch()
    return "passed"


def main() -> int:
    """Checks the files on all cores."""
    units = {unit.source: unit for unit in find_units()}
    wanted = [Path(argument).resolve() for argument in sys.argv[1:]] or list(units)
    if unknown := [str(source) for source in wanted if source not in units]:
        sys.exit(f"not in the build: {' '.join(unknown)}")
    RECORDS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(check, (units[source] for source in wanted)))
    known, passed, failed = map(outcomes.count, ("known", "passed", "failed"))
    print(f"clang-tidy: {passed} files passed, {failed} failed, {known} had passed before")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
