"""Awkward arguments, and a way to try calls that might crash or hang."""

import enum
import math
import multiprocessing
import signal
import warnings

import numpy as np
import torch

import plait
from oracle import dtype_name, to_numpy

PATIENCE_IN_SECONDS = 20
# The values of larger results are not compared.
LARGE = 10**6


def _with_first(x, value):
    changed = x.clone().contiguous()
    changed.view(-1)[:1] = value
    return changed


# What may stand in for a tensor, as a function of the framework and that tensor.
FOR_TENSORS = {
    "empty": lambda fw, x: x[:0],
    "empty-last": lambda fw, x: x[..., :0],
    "0-d": lambda fw, x: x.flatten()[0],
    "deeper": lambda fw, x: x[None],
    "shorter": lambda fw, x: x[..., 1:],
    "strided": lambda fw, x: fw.stack([x, x], -1)[..., 0],
    "overlapping": lambda fw, x: x[:1].expand(x.shape),
    "negative": lambda fw, x: -x - 1,
    "huge": lambda fw, x: _with_first(x, 1e30 if x.is_floating_point() else 2**62),
    "nan": lambda fw, x: _with_first(x, math.nan),
    "inf": lambda fw, x: _with_first(x, math.inf),
    "int64": lambda fw, x: x.long(),
    "bool": lambda fw, x: x.bool(),
    "float64": lambda fw, x: x.double(),
    "None": lambda fw, x: None,
    "text": lambda fw, x: "text",
    "number": lambda fw, x: 1.5,
}
_WRONG = [None, "text"]
_INTEGERS = [0, 1, -1, -9, 9, 2**40, 2**62, 2**63 - 1, -(2**63), 2**70, 1.5, math.nan, *_WRONG]
_FLOATS = [0.0, -1.5, 9.0, 1e300, math.nan, math.inf, -math.inf, *_WRONG]


def stand_ins(value):
    """What may stand in for a plain value."""
    if isinstance(value, bool):
        return [not value, *_WRONG]
    if isinstance(value, int):
        return _INTEGERS
    if isinstance(value, float):
        return _FLOATS
    if isinstance(value, (tuple, list)):
        return [type(value)(), value * 2, value[1:], *_WRONG]
    return [3, *_WRONG]


def outcome(function, *args):
    """("value", what it returned), or ("error", the exception)."""
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            return "value", function(*args)
    except Exception as error:
        return "error", error


def mismatch(ours, theirs, has_values=True):
    """How two results differ, if they do."""
    if isinstance(theirs, (tuple, list)):
        if not isinstance(ours, (tuple, list)) or len(ours) != len(theirs):
            return f"count: {ours!r:.80} for {len(theirs)} items"
        return next(filter(None, map(mismatch, ours, theirs, [has_values] * len(ours))), None)
    if not (isinstance(theirs, torch.Tensor) and isinstance(ours, plait.Tensor)):
        theirs = int(theirs) if isinstance(theirs, enum.IntEnum) else theirs
        return None if repr(ours) == repr(theirs) else f"values: {ours!r:.80} for {theirs!r:.80}"
    kinds = [(tuple(x.shape), dtype_name(x)) for x in (ours, theirs)]
    if kinds[0] != kinds[1]:
        return f"kind: {kinds[0]} for {kinds[1]}"
    if not has_values or not 0 < theirs.numel() < LARGE:
        return None
    a, b = to_numpy(ours).ravel(), to_numpy(theirs).ravel()
    tolerance = 2e-2 if theirs.element_size() == 2 else 1e-4
    same = (
        np.isclose(a, b, tolerance, tolerance, equal_nan=True) if b.dtype.kind in "fc" else a == b
    )
    return None if same.all() else f"values: {a[~same][:2]} for {b[~same][:2]}"


def survive(attempt, count):
    """Calls `attempt(index, enter)` for each index below `count`, in processes that may die.

    Gives what the attempts return other than None. `enter(name, seconds)` says whose code runs
    next. If that ends the process or takes longer, the result is `(index, name, signal)`.
    """
    context = multiprocessing.get_context("fork")
    place, whose = context.RawValue("i", 0), context.RawArray("c", 16)

    def enter(name, seconds=PATIENCE_IN_SECONDS):
        whose.value = name.encode()
        # In processor time, which a busy machine does not use up; the alarm ends a deadlock.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        signal.alarm(10 * seconds)

    def work(sender):
        while place.value < count:
            enter("test")
            if (result := attempt(place.value, enter)) is not None:
                sender.send(result)
            place.value += 1

    results, deaths = [], []
    while place.value < count:
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=work, args=(sender,))
        process.start()
        sender.close()
        while (received := outcome(receiver.recv))[0] == "value":
            results.append(received[1])
        process.join()
        if place.value < count:
            deaths.append((place.value, whose.value.decode(), process.exitcode))
            place.value += 1
    return results, deaths
