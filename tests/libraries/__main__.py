"""usage: ./dev libraries [COMMAND] [NAME ...]

check    run each library's job on plait, and compare with PyTorch's results (the default)
record   run the jobs on PyTorch, and rewrite those results
time     time the jobs on both, and rewrite their rows in docs/libraries.md
sweep    compare many architectures, and rewrite that row: sweep transformers|timm [NAME ...]
"""

import importlib.util
import re
import sys
from importlib.metadata import version

import library_jobs
import sweeps
from environments import ROOT

PAGE = ROOT / "docs/libraries.md"


def write_row(table, *cells):
    """Puts a row into the page's table of that name, in place of one with the same first cell."""
    text = PAGE.read_text()
    found = re.search(rf"<!-- {table} -->\n.*\n.*\n((?:\|.*\n)*)", text)
    rows = [row for row in found[1].splitlines() if not row.startswith(f"| {cells[0]} |")]
    rows = sorted([*rows, f"| {' | '.join(map(str, cells))} |"])
    PAGE.write_text(text[: found.start(1)] + "\n".join(rows) + "\n" + text[found.end(1) :])


def time(names):
    for name in names:
        ours, theirs = library_jobs.times(name)
        checked, timed = library_jobs.description(name)
        package = name.replace("_", "-")
        figures = (f"{ours * 1e3:,.1f}", f"{theirs * 1e3:,.1f}", f"{theirs / ours:.2f}")
        print(package, *figures, flush=True)
        write_row("checked", package, version(package), checked)
        write_row("timed", package, timed[0].upper() + timed[1:], *figures)


def sweep(library, names):
    outcomes = sweeps.sweep(library, names)
    if not names:
        others = (
            ", ".join(outcomes[kind]) or "none" for kind in ("agree in float64", "raise", "differ")
        )
        total = sum(map(len, outcomes.values()))
        write_row("swept", library, total, len(outcomes["agree"]), *others)
    return sweeps.is_good(outcomes)


def main(command="check", *names):
    assert importlib.util.find_spec("torch") is None, "this environment must have no PyTorch"
    if command == "sweep" and names and names[0] in sweeps.LIBRARIES:
        sys.exit(not sweep(names[0], names[1:]))
    if command not in ("check", "record", "time") or set(names) - set(library_jobs.NAMES):
        sys.exit(f"{__doc__}\nThe jobs are {', '.join(library_jobs.NAMES)}.")
    action = {"check": library_jobs.check, "record": library_jobs.record, "time": time}[command]
    sys.exit(action(names or library_jobs.NAMES) is False)


main(*sys.argv[1:])
