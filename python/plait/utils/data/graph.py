"""Finds the pipes that a datapipe reads from."""

from __future__ import annotations

import types
import warnings
from collections import deque
from collections.abc import Collection, Iterable
from typing import Any

from plait import Tensor
from plait.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

__all__ = ["traverse", "traverse_dps"]

DataPipe = IterDataPipe[Any] | MapDataPipe[Any]
DataPipeGraph = dict[int, tuple[DataPipe, "DataPipeGraph"]]

_PIPES = (IterDataPipe, MapDataPipe)
_SCALARS = frozenset({str, bytes, int, float, bool, type(None), Tensor})
_CODE = (type, types.ModuleType, types.FunctionType, types.MethodType)


def traverse_dps(datapipe: DataPipe) -> DataPipeGraph:
    """`{id(datapipe): (datapipe, graph of its sources)}`.

    A source is a pipe that is an attribute, or lies at any depth within a collection that is one.
    """
    return _graph(datapipe, only_datapipe=True)


def traverse(datapipe: DataPipe, only_datapipe: bool | None = None) -> DataPipeGraph:
    """The deprecated form of `traverse_dps`, which by default looks into every attribute."""
    warnings.warn(
        "`traverse` function is deprecated. Please use `traverse_dps` instead.",
        FutureWarning,
        stacklevel=2,
    )
    return _graph(datapipe, bool(only_datapipe))


def _graph(root: DataPipe, only_datapipe: bool) -> DataPipeGraph:
    if not isinstance(root, _PIPES):
        raise RuntimeError(f"Expected `IterDataPipe` or `MapDataPipe`, but {type(root)} is found")
    path: set[int] = set()
    # Each fork doubles the number of paths, so what lies beneath it is built once and shared.
    finished: DataPipeGraph = {}

    def visit(pipe: DataPipe) -> tuple[DataPipe, DataPipeGraph]:
        if id(pipe) in finished:
            return finished[id(pipe)]
        path.add(id(pipe))
        sources = [source for source in _sources(pipe, only_datapipe) if source is not pipe]
        node = pipe, {id(source): visit(source) for source in sources if id(source) not in path}
        path.remove(id(pipe))
        # Where a cycle was cut depends on the path that led to it.
        if all(id(source) in finished for source in sources):
            finished[id(pipe)] = node
        return node

    return {id(root): visit(root)}


def _sources(pipe: DataPipe, only_datapipe: bool) -> list[DataPipe]:
    kinds = (*_PIPES, Collection) if only_datapipe else object
    pending = [value for value in reversed(vars(pipe).values()) if isinstance(value, kinds)]
    found, seen = [], set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, _PIPES):
            found.append(value)
        else:
            pending += [part for part in _parts(value) if type(part) not in _SCALARS][::-1]
    return found


def _parts(value: object) -> Iterable[object]:
    # Only built-in containers are iterated: others could load their samples, or never end.
    if isinstance(value, (list, tuple, set, frozenset, deque)):
        return value
    if isinstance(value, dict):
        return (*value, *value.values())
    return () if isinstance(value, _CODE) else getattr(value, "__dict__", {}).values()
