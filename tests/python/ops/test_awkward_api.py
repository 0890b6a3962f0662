"""Calls every public function, class and method of tensors with random awkward arguments.

Few of the calls make sense. None may crash or hang, and an answer must be PyTorch's, if it has one.
"""

import copy
import functools
import importlib
import inspect
import math
import os
import random
import re

import numpy as np
import pytest
import torch

import plait
import python_api
from awkward import FOR_TENSORS, mismatch, outcome, survive
from differences import unlisted

CALLS = int(os.environ.get("PLAIT_AWKWARD_CALLS", "60"))
# They reach the network, start other programs, or parse the command line.
NOT_CALLED = r"download|CIFAR|MNIST|\.spawn$|start_processes|\.main$"
# They change the process, which a later call would then be blamed for.
SETTINGS = r"\.set_|seed|alias_device|use_determ|_mode|anomaly|no_grad|enable_grad|register_module"
# Their results are random, of the framework's own choosing, or defined only for sorted input.
NOT_COMPARED = re.compile(
    SETTINGS + r"|rand|empty|dropout|normal_?$|uniform|bernoulli|poisson$|multinomial|gumbel|rrelu"
    r"|cauchy|exponential|geometric|init\.|resize_|bucketize|searchsorted|Tensor$|\.new$|data_ptr|stride|rng|\.get_|available$|initialized$"
)

COMPARED = (plait.Tensor, tuple, list, int, float)

SHAPES = [(), (0,), (1,), (3,), (0, 3), (3, 0), (2, 3), (3, 3), (2, 3, 4), (1, 3, 4, 4)]
PLAIN = [0, 1, 2, 3, -1, -2, 9, 2**62, -(2**63), 2**70, 0.5, -1.5, math.nan, math.inf, True, False]
PLAIN += [None, "text", "", (), (0,), (1, 1), (2, 3), (-1, 2), [2**62, 2], [[1, 2], [3]], {}, len]


def draw(rng):
    """A description of an argument, and a function that gives it for a framework."""
    kind = rng.random()
    if kind < 0.45:
        value = rng.choice(PLAIN)
        # A call may change its argument, as `__deepcopy__` does its memo.
        return repr(value), lambda fw: copy.deepcopy(value)
    if kind < 0.5:
        name = rng.choice(["float64", "int64", "bool"])
        return name, lambda fw: getattr(fw, name)
    if kind < 0.55:
        names, makers = zip(draw_tensor(rng), draw_tensor(rng), strict=True)
        return f"[{' '.join(names)}]", lambda fw: [make(fw) for make in makers]
    return draw_tensor(rng)


def draw_tensor(rng):
    shape = rng.choice(SHAPES)
    dtype = rng.choice(["float32", "float32", "float32", "float64", "int64", "int64", "bool"])
    values = np.random.default_rng(rng.randrange(99)).permutation(math.prod(shape)).reshape(shape)
    values = np.array(values * (0.3 if "float" in dtype else 1), dtype)
    change = rng.choice(["", "", "", "strided", "negative"] if dtype != "bool" else [""])

    def make(fw):
        x = fw.tensor(values)
        return FOR_TENSORS[change](fw, x) if change else x

    return f"{dtype}{list(shape)}{change}".replace(" ", ""), make


def counts_of(function):
    """How many arguments it may take."""
    if inspect.isclass(function):
        listed = [given[1:] for given in python_api.parameters(function.__init__)]
    else:
        listed = list(python_api.parameters(function))
    counts = []
    for given in listed:
        needed = sum(at != "*" and default is None for at, _, default in given)
        counts += range(needed, min(needed + 2, sum(at != "*" for at, _, _ in given)) + 1)
    return counts or [0, 1, 2]


def twin_of(name):
    path = name.split(".")[1:]
    return functools.reduce(lambda scope, part: getattr(scope, part, None), path, torch)


def use(made, rng):
    """Layers, datasets and the like do their work only after they are made."""
    if callable(made):
        outcome(made, *(draw_tensor(rng)[1](plait) for _ in range(rng.choice([1, 1, 2]))))
    for action in (len, repr, lambda x: next(iter(x)), lambda x: x[0], lambda x: x.step()):
        outcome(action, made)


def subjects():
    found = {}
    for name, value in python_api.names():
        owner = name.rpartition(".")[0]
        is_free = outcome(importlib.import_module, owner)[0] == "value"
        is_pythons = str(getattr(value, "__module__", "")).startswith("multiprocessing")
        if callable(value) and not is_pythons and (is_free or owner == "plait.Tensor"):
            found.setdefault(value, name)
    return {name: value for value, name in found.items() if not re.search(NOT_CALLED, name)}


@pytest.mark.parametrize("changes_process", [False, True])
def test_no_crash_no_hang_and_no_other_answer(changes_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    known = subjects()
    names = [name for name in known if bool(re.search(SETTINGS, name)) == changes_process]
    assert len(names) > (20 if changes_process else 1000)

    @functools.cache
    def facts(name):
        is_compared = not (NOT_COMPARED.search(name) or inspect.isclass(known[name]))
        return counts_of(known[name]), is_compared and twin_of(name)

    def case(index):
        name, rng = names[index // CALLS], random.Random(f"{names[index // CALLS]}{index % CALLS}")
        arguments = [draw(rng) for _ in range(rng.choice(facts(name)[0]))]
        if arguments and (name.startswith("plait.Tensor.") or rng.random() < 0.5):
            arguments[0] = draw_tensor(rng)
        shown = f"{name.removeprefix('plait.')} ({', '.join(text for text, _ in arguments)})"
        return name, shown, [make for _, make in arguments], rng

    def attempt(index, enter):
        name, shown, makers, rng = case(index)
        enter("plait")
        how, ours = outcome(lambda: known[name](*(make(plait) for make in makers)))
        plait.set_default_device(None)
        if how == "value" and inspect.isclass(known[name]) and not isinstance(ours, plait.Tensor):
            use(ours, rng)
        if how == "error" or not facts(name)[1] or not isinstance(ours, COMPARED):
            return None
        enter("torch", 1)
        expected, theirs = outcome(lambda: facts(name)[1](*(make(torch) for make in makers)))
        enter("test")
        verdict = expected == "value" and mismatch(ours, theirs)
        return f"{shown} {verdict}" if verdict else None

    findings, deaths = survive(attempt, len(names) * CALLS)
    findings += [f"{case(i)[1]} dies: {how}" for i, whose, how in deaths if whose != "torch"]
    assert not unlisted(findings), "\n".join(unlisted(findings))
