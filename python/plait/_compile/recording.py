"""One traced call of a Python function."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

from plait import _C
from plait._C import Tensor
from plait._compile import structure
from plait._compile.structure import Spec, Unsupported
from plait._compile.watch import Entry, Watch, Watcher


class Obstacle(NamedTuple):
    """Why a function cannot become a graph, and the line of the program that this showed in."""

    reason: str
    file: str
    line: int

    @classmethod
    def here(cls, reason: str) -> Obstacle:
        frame: FrameType = sys._getframe(1)
        while frame.f_back and _is_library(frame):
            frame = frame.f_back
        return cls(reason, frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        return f"{self.reason} ({self.file}, line {self.line})"


def _is_library(frame: FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("plait", "numpy") or package in sys.stdlib_module_names


class Recording:
    """Calls `function` once. With `refusal`, an obstacle raises a RuntimeError that starts so."""

    def __init__(self, function: Callable[..., Any], runs: bool, refusal: str | None) -> None:
        self._function = function
        self._runs = runs
        self._refusal = refusal
        self.obstacle: Obstacle | None = None
        self.trace: _C._Trace | None = None
        self.result: Spec = ()
        self.keeps_tensors = False
        self.watch = Watch([])
        # The state that the function changed: what it also reads, and what it only writes.
        self.changed: list[Entry] = []
        self.written: list[Entry] = []

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], workspace: _C._Workspace) -> Any:
        tensors: list[Tensor] = []
        given = structure.flatten((args, kwargs), tensors)
        capture = _C._Capture(self._runs, tensors, self._complain, workspace)
        watcher = self._watcher = Watcher(capture)
        try:
            watcher.add(self._function, "")
            for _, leaf in structure.leaves(given):
                if leaf[0] == structure.OBJECT:
                    watcher.add(leaf[2].value, leaf[1].__name__)
            for kind in structure.container_types(given):
                watcher.add(kind, kind.__name__)
            for tensor in filter(vars, tensors):
                watcher.add(tensor, "an argument")
            if is_split := structure.Split in structure.container_types(given):
                # The graph's inputs are the tiles, so the function must start from those.
                args, kwargs = structure.rebuild(given, iter(tensors))
            with watcher.following_calls():
                # In a list, so that `_finish` can drop the only reference to it.
                box = [self._function(*args, **kwargs)]
                watcher.check_unrepeatable()
                if not _are_unchanged((args, kwargs), given, None if is_split else tensors):
                    capture.interrupt("changes a container that it was given")
                del args, kwargs
                result = self._finish(capture, box)
            self.trace = capture.trace()
            if self.trace is not None:
                self._look_for_kept_tensors(capture)
        except Exception as error:
            # Converting an argument can turn the refusal into an error about types.
            if self._refusal and self.obstacle and not str(error).startswith(self._refusal):
                raise self.refuse(self.obstacle) from error
            raise
        finally:
            capture.close()
            self.watch, self.changed, self.written = watcher.finish()
            del self._watcher
        if self._refusal and self.obstacle:
            raise self.refuse(self.obstacle)
        return result

    def refuse(self, obstacle: Obstacle) -> RuntimeError:
        return RuntimeError(f"{self._refusal} {obstacle}")

    def _complain(self, reason: str) -> None:
        self._watcher.stop()
        self.obstacle = self.obstacle or Obstacle.here(reason)
        if self._refusal:
            raise self.refuse(self.obstacle)

    def _finish(self, capture: _C._Capture, box: list[Any]) -> Any:
        returned: list[Tensor] = []
        try:
            self.result = structure.flatten(box[0], returned)
        except Unsupported as error:
            capture.interrupt(str(error))
        for _, leaf in structure.leaves(self.result) if self.result else ():
            if leaf[0] == structure.OBJECT:
                capture.interrupt(f"returns an object of type {leaf[1].__name__}")
        replacements = capture.finish(returned)
        result = box.pop()
        return result if self.obstacle else structure.rebuild(self.result, iter(replacements))

    def _look_for_kept_tensors(self, capture: _C._Capture) -> None:
        # Some may only be waiting for the cycle collector, most of them in its young generations.
        for generation in (1, 2):
            if capture.has_escapes():
                gc.collect(generation)
        self.keeps_tensors = capture.has_escapes()
        if not self._runs:
            capture.check_no_new_state()


def _are_unchanged(arguments: object, spec: Spec, tensors: list[Tensor] | None) -> bool:
    now: list[Tensor] = []
    try:
        return structure.flatten(arguments, now) == spec and (
            tensors is None or list(map(id, now)) == list(map(id, tensors))
        )
    except Unsupported:
        return False
