"""The names that a piece of Python code uses."""

from __future__ import annotations

import dis
import functools
from types import CodeType
from typing import NamedTuple

_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
_GLOBALS = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL"}
_READS = {"LOAD_ATTR", "LOAD_GLOBAL", "LOAD_DEREF", "IMPORT_FROM"}
_STORES = {"STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SUBSCR"}
_COLLECTING = {"add", "append", "appendleft", "extend"}
_BY_NAME = {"getattr", "hasattr", "setattr", "vars", "__dict__", "attrgetter"}
_WHOLESALE = {"vars", "__dict__", "asdict", "astuple"}
# Where a module's attributes lie, for code that computes their names.
_REGISTRIES = {"_buffers", "_modules", "_parameters", "entries"}


class Names(NamedTuple):
    attributes: frozenset[str]
    # The attributes that it only calls.
    methods: frozenset[str]
    globals: frozenset[str]
    # The names whose values can matter. `calls += 1` and `log.append(...)` only write theirs.
    read: frozenset[str]
    strings: frozenset[str]
    imports: frozenset[str]
    takes_all: bool


def _is_method(instruction: dis.Instruction) -> bool:
    # From Python 3.12 on, a flag of LOAD_ATTR says so, which shows in its description.
    return instruction.opname == "LOAD_METHOD" or (
        instruction.opname == "LOAD_ATTR"
        and "NULL" in instruction.argrepr.replace("|", " ").split()
    )


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    place = instruction.positions or dis.Positions()
    return place.lineno, place.col_offset


def _strings(constants: tuple[object, ...] | frozenset[object]) -> set[str]:
    found = set()
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            found |= _strings(constant)
        elif isinstance(constant, str):
            found.add(constant)
    return found


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    # What leads up to an assignment's target starts where that does.
    targets = {_start(step) for step in steps if step.opname in _STORES} - {(None, None)}
    attributes, methods, global_names, read = set(), set(), set(), set()
    for step, following in zip(steps, [*steps[1:], steps[-1]], strict=True):
        if _is_method(step):
            methods.add(step.argval)
            read.add(step.argval)
        elif step.opname in _ATTRIBUTES:
            attributes.add(step.argval)
        elif step.opname in _GLOBALS:
            global_names.add(step.argval)
        collects = _is_method(following) and following.argval in _COLLECTING
        if step.opname in _READS and not collects and _start(step) not in targets:
            read.add(step.argval)
    strings = _strings(code.co_consts)
    used = global_names | attributes | methods
    if _BY_NAME & used or any(step.opname == "MATCH_CLASS" for step in steps):
        attributes |= strings | _REGISTRIES
        read |= strings | _REGISTRIES
    return Names(
        frozenset(attributes),
        frozenset(methods),
        frozenset(global_names),
        frozenset(read),
        frozenset(strings),
        frozenset(step.argval for step in steps if step.opname == "IMPORT_NAME"),
        bool(_WHOLESALE & used),
    )
