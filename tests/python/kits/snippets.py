"""Runs a line of source on plait and on PyTorch, so that a table row is its own test name."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, random_array

ERRORS = (RuntimeError, IndexError, ValueError, TypeError, AttributeError, OverflowError)


def names(fw):
    """What a snippet can use. `r` makes the next random tensor, and `leaf` one with a gradient."""
    seeds = iter(range(10**6))

    def r(*shape, dtype="float64"):
        return fw.from_numpy(random_array(shape, dtype, next(seeds))).to(getattr(fw, dtype))

    def leaf(*shape, dtype="float64"):
        return r(*shape, dtype=dtype).requires_grad_()

    constants = {"np": np, "inf": float("inf"), "nan": float("nan")}
    return {"fw": fw, "F": fw.nn.functional, "T": fw.tensor, "r": r, "leaf": leaf, **constants}


def evaluate(fw, source, **variables):
    """The value of the expression after the last semicolon."""
    scope = names(fw) | variables
    statements, _, expression = source.rpartition("; ")
    exec(statements, scope)
    return eval(expression, scope)


def comparable(value, strides=False):
    """Puts the framework's own objects, such as dtypes, in a form that both share."""
    if isinstance(value, (tuple, list)):
        return [comparable(item, strides) for item in value]
    if isinstance(value, (torch.Tensor, plait.Tensor)):
        values = str(value.dtype).split(".")[1] if value.device.type == "meta" else value
        pairs = zip(value.shape, value.stride(), strict=True)
        order = [step for size, step in pairs if strides and size > 1 and value.numel() > 0]
        return [values, tuple(value.shape), value.requires_grad, order]
    return repr(value).replace("torch", "plait")


def compare_outcome(function, strides=False):
    """`function(framework)` gives what it does in PyTorch, or raises the same exception type."""
    try:
        theirs = function(torch)
    except ERRORS as error:
        with pytest.raises(type(error)):
            function(plait)
    else:
        assert_same(comparable(function(plait), strides), comparable(theirs, strides))


def check(source, strides=False):
    theirs = comparable(evaluate(torch, source), strides)
    assert_same(comparable(evaluate(plait, source), strides), theirs)


def check_error(source, match):
    with pytest.raises(ERRORS) as theirs:
        evaluate(torch, source)
    with pytest.raises(theirs.type, match=match):
        evaluate(plait, source)


def lines(text):
    """Parametrizes `source` over the lines of a table."""
    return pytest.mark.parametrize("source", textwrap.dedent(text).strip().splitlines())


def error_lines(text):
    """Parametrizes over lines of the form `source -> match`."""
    rows = [line.split(" -> ") for line in textwrap.dedent(text).strip().splitlines()]
    return pytest.mark.parametrize(("source", "match"), rows, ids=[row[0] for row in rows])


def run_script(source, **options):
    """The output of a fresh interpreter, for what is global to a process or could end it."""
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def memory_cap(spare_bytes):
    """A line for a script, after which it can map only that much more."""
    mapped = 'int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()'
    limits = f"[{mapped} + {spare_bytes}] * 2"
    return f"import resource; resource.setrlimit(resource.RLIMIT_AS, {limits})"
