"""Calls each row of the op table with one awkward argument at a time, beside PyTorch."""

from pathlib import Path

import pytest
import torch

import plait
from awkward import FOR_TENSORS, mismatch, outcome, stand_ins, survive
from differences import DIFFERENCES, unlisted
from op_table import all_rows

ROWS = all_rows()
FAMILIES = sorted({label.partition(":")[0] for label in ROWS})
CLEAR_ERRORS = (RuntimeError, ValueError, TypeError, IndexError, OverflowError, AssertionError)


def places(value, path=()):
    """Every argument, and the first and last item within one, with the keys that lead to it."""
    if len(path) > 1:
        yield path, value
    if isinstance(value, (tuple, list, dict)):
        keys = list(value) if isinstance(value, dict) else list(range(len(value)))
        for key in keys if len(path) < 2 else dict.fromkeys(keys[:1] + keys[-1:]):
            yield from places(value[key], (*path, key))


def replaced(value, path, change):
    if not path:
        return change(value)
    items = dict(value) if isinstance(value, dict) else list(value)
    items[path[0]] = replaced(value[path[0]], path[1:], change)
    return type(value)(items)


def cases_of(label):
    """Pairs of a name, and a function that gives a framework's arguments."""
    row = ROWS[label]
    dtype = "float32" if "float32" in row.dtypes else row.dtypes[0]

    def one(path, change):
        def arguments(fw):
            usual = row.arguments(fw, row.tensors(fw, dtype))
            return replaced(usual, path, lambda value: change(fw, value))

        return arguments

    def every(change):
        return lambda fw: row.arguments(fw, [change(fw, x) for x in row.tensors(fw, dtype)])

    for path, value in places(row.arguments(plait, row.tensors(plait, dtype))):
        where = f"{label} {'.'.join(map(str, path[1:]))}"
        if isinstance(value, plait.Tensor):
            is_self = path == (0, 0) and row.names[0].startswith("Tensor.")
            for kind, change in FOR_TENSORS.items():
                if not (is_self and kind in ("None", "text", "number")):
                    yield f"{where}={kind}", one(path, change)
        else:
            for i, other in enumerate(stand_ins(value)):
                shown = repr(other) if "tensor" not in repr(other) else f"{len(other)}-tensors"
                yield f"{where}={shown}", one(path, lambda _, value, i=i: stand_ins(value)[i])
    if len(row.inputs) > 1:
        for kind in ("empty", "empty-last", "0-d", "deeper", "int64", "bool"):
            yield f"{label} all={kind}", every(FOR_TENSORS[kind])


def judge(row, arguments, enter):
    """How plait's answer differs from PyTorch's, if it does."""
    (made, ours), (_, theirs) = outcome(arguments, plait), outcome(arguments, torch)
    if made == "error":
        return None
    enter("plait")
    how, ours = outcome(lambda: row.function(plait)(*ours[0], **ours[1]))
    # A row's own lambda can stumble before it reaches plait.
    if how == "error" and not (isinstance(ours, CLEAR_ERRORS) or row.call):
        return f"unclear: {ours!r:.200}"
    if row.reference:
        return None
    enter("torch", 1)
    expected, theirs = outcome(lambda: row.function(torch)(*theirs[0], **theirs[1]))
    enter("test")
    if how == expected == "value":
        return mismatch(ours, theirs, not row.random and "empty" not in row.names[0])
    if how == "value":
        return f"accepts: {theirs!r:.200}"
    return f"refuses: {ours!r:.200}" if expected == "value" else None


def findings_in(family):
    labels = [label for label in ROWS if label.startswith(f"{family}:")]
    cases = [(ROWS[label], *case) for label in labels for case in cases_of(label)]
    assert len(cases) > 10 * len(labels)

    def attempt(index, enter):
        row, name, arguments = cases[index]
        verdict = judge(row, arguments, enter)
        return verdict and f"{name.partition(':')[2]} {verdict}"

    findings, deaths = survive(attempt, len(cases))
    return findings + [f"{cases[i][1]} dies: {how}" for i, whose, how in deaths if whose != "torch"]


@pytest.mark.parametrize("family", FAMILIES)
def test_only_listed_differences(family):
    found = unlisted(findings_in(family))
    assert not found, "\n".join(found)


def test_the_manual_lists_each_difference():
    page = (Path(__file__).parents[3] / "docs/pytorch.md").read_text()
    assert not [topic for topic in DIFFERENCES if f"| {topic} |" not in page]
