"""The graphs of one function: finding the one that applies, and making new ones."""

from __future__ import annotations

import itertools
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from plait import _C
from plait._C import Tensor
from plait._compile.recording import Obstacle, Recording
from plait._compile.structure import Spec, Unsupported, flatten, rebuild
from plait._compile.watch import Watch

# State that is made on the first call, or the first two, is not a reason to give up.
_MOST_UNSETTLED_CALLS = 2
# After this many calls in a row that found no graph, only one in `_RETRY_EVERY` is traced.
_MOST_MISSES = 64
_RETRY_EVERY = 8

_caches: weakref.WeakSet[GraphCache] = weakref.WeakSet()


@dataclass(eq=False)
class _Entry:
    key: Spec
    pattern: _C._CallPattern
    watch: Watch
    # None where the function runs eagerly.
    trace: _C._Trace | None
    result: Spec
    last_use: int


class GraphCache:
    def __init__(self, function: Callable[..., Any], fullgraph: bool, size: int) -> None:
        self._function = function
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._refusal = f"compile: fullgraph=True, but {self._name}" if fullgraph else None
        self._size = size
        self._clock = itertools.count()
        self._warned: set[object] = set()
        self.clear()
        _caches.add(self)

    def clear(self) -> None:
        # Tuples are replaced and never changed, so other threads can go on through theirs.
        self._entries: dict[Spec, tuple[_Entry, ...]] = {}
        self._unsettled: deque[tuple[Spec, _C._CallPattern]] = deque(maxlen=_MOST_MISSES)
        self._misses = 0
        self._workspace = _C._Workspace()

    def had_hit(self) -> bool:
        """Whether the last call found its entry."""
        return self._misses == 0

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if _C._must_run_eagerly():
            return self._function(*args, **kwargs)
        tensors: list[Tensor] = []
        try:
            positional = flatten(args, tensors, 1)
            named = flatten(kwargs, tensors, 1) if kwargs else None
        except Unsupported as error:
            self._give_up(Obstacle.here(str(error)))
            return self._function(*args, **kwargs)
        # An argument with attributes of its own is watched like a tensor that the function holds.
        attributed = any(map(vars, tensors)) and tuple(bool(vars(tensor)) for tensor in tensors)
        key = (positional, named, attributed, _C.get_default_device())
        for entry in self._entries.get(key, ()):
            if not (entry.pattern.matches(tensors) and entry.watch.holds()):
                continue
            results = None if entry.trace is None else entry.trace.try_run(tensors)
            if results is None and entry.trace is not None:
                continue
            entry.last_use, self._misses = next(self._clock), 0
            if results is None:
                return self._function(*args, **kwargs)
            if self._unsettled:
                self._forget_unsettled(key)
            return rebuild(entry.result, iter(results))

        self._misses += 1
        if self._misses > _MOST_MISSES:
            self._warn_of_misses(key)
            if self._misses % _RETRY_EVERY:
                return self._function(*args, **kwargs)
        return self._record(key, tensors, args, kwargs)

    def _record(
        self, key: Spec, tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        pattern = _C._CallPattern(tensors)
        unsettled = [
            call for call in list(self._unsettled) if call[0] == key and call[1].matches(tensors)
        ]
        recording = Recording(self._function, runs=True, refusal=self._refusal)
        result = recording.call(args, kwargs, self._workspace)
        trace, obstacle = recording.trace, recording.obstacle
        if obstacle:
            self._give_up(obstacle)
        if recording.changed or recording.keeps_tensors:
            if len(unsettled) < _MOST_UNSETTLED_CALLS:
                self._unsettled.append((key, pattern))
                return result
            trace = None
            if not obstacle:
                self._give_up(Obstacle.here(_unsettled_reason(recording)))
        elif trace is not None and recording.written:
            paths = ", ".join(f"`{entry.path}`" for entry in recording.written[:3])
            self._warn(
                "side effects",
                Obstacle.here(f"changes {paths} only when it is traced, and not in every call"),
            )
        self._unsettled = deque(
            (call for call in list(self._unsettled) if call not in unsettled), _MOST_MISSES
        )
        self._add(_Entry(key, pattern, recording.watch, trace, recording.result, next(self._clock)))
        return result

    def _forget_unsettled(self, key: Spec) -> None:
        others = (call for call in list(self._unsettled) if call[0] != key)
        self._unsettled = deque(others, _MOST_MISSES)

    def _add(self, entry: _Entry) -> None:
        entries = [entry, *itertools.chain.from_iterable(self._entries.values())]
        entries.sort(key=lambda kept: -kept.last_use)
        table: dict[Spec, tuple[_Entry, ...]] = {}
        for kept in entries[: self._size]:
            table[kept.key] = (*table.get(kept.key, ()), kept)
        self._entries = table

    def _give_up(self, obstacle: Obstacle) -> None:
        if self._refusal:
            raise RuntimeError(f"{self._refusal} {obstacle}")
        self._warn(
            obstacle, obstacle._replace(reason=f"runs eagerly, because it {obstacle.reason}")
        )

    def _warn_of_misses(self, key: Spec) -> None:
        if "misses" in self._warned:
            return
        cause = "its Python arguments"
        for entry in self._entries.get(key, ())[:1]:
            changed = next(entry.watch.changes(), None)
            cause = f"`{changed.path}`" if changed else "its tensors' shapes, dtypes or gradients"
        reason = (
            f"mostly runs eagerly, because {cause} changed in each of {_MOST_MISSES} calls; "
            "pass what changes as a tensor of one shape"
        )
        self._warn("misses", Obstacle.here(reason))

    def _warn(self, topic: object, notice: Obstacle) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            message = f"compile: {self._name} {notice}"
            warnings.warn_explicit(message, UserWarning, notice.file, notice.line)


def _unsettled_reason(recording: Recording) -> str:
    if recording.changed:
        return f"changes `{recording.changed[0].path}` in each call"
    where = f"`{recording.written[0].path}`" if recording.written else "Python state"
    return f"keeps a new tensor in {where} in each call"


def clear_all() -> None:
    for cache in list(_caches):
        cache.clear()
