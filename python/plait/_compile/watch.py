"""Finds the Python state that a function can depend on, by following the names in its code.

Each piece of state is noted just before the first code that names it runs. So the notes say how the
function found it, and comparing them afterwards says what the function changed.
"""

from __future__ import annotations

import functools
import gc
import io
import random
import sys
import threading
import time
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, ItemsView, Iterator, KeysView, ValuesView
from contextlib import contextmanager
from typing import Any, NamedTuple

from plait import _C
from plait._C import Tensor
from plait._compile.bytecode import Names, names_in
from plait._compile.structure import is_numpy
from plait.optim.optimizer import _NativeOptimizer

MAX_ENTRIES = 1_000_000
MAX_ARRAY_BYTES = 1 << 20

_ABSENT = object()
_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_LIBRARIES = sys.stdlib_module_names | {"numpy", "plait"}
_RANDOM_MODULES = {"random", "secrets", "uuid"}
_SHARING_MODULES: tuple[str, ...] = (
    "concurrent.",
    "multiprocessing.pool",
    "multiprocessing.queues",
)
_SHARING_MODULES += ("multiprocessing.connection", "multiprocessing.sharedctypes", "queue.")
_DICT_VIEWS = (types.MappingProxyType, KeysView, ValuesView, ItemsView)
_DRAWS = "draws random numbers from Python or NumPy"


class Entry(NamedTuple):
    """A slot and its value, or with `key` None a container and a snapshot of it."""

    owner: Any
    key: Any
    value: Any
    path: str
    # The names that lead here; None if it is reached without one.
    names: set[str | None]


class Watch:
    """State that must be as it was for a graph to apply."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries

    def holds(self) -> bool:
        return _C._first_change(self.entries, _ABSENT, 0) < 0

    def changes(self) -> Iterator[Entry]:
        place = -1
        while (place := _C._first_change(self.entries, _ABSENT, place + 1)) >= 0:
            yield self.entries[place]


class _ArrayView:
    """Lets a slot hold an array's contents."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._seen = self._contents()

    def _contents(self) -> tuple[object, ...]:
        return self._array.shape, self._array.dtype, self._array.tobytes()

    def __getitem__(self, key: str) -> bool:
        return self._contents() == self._seen


class _Definition:
    """Lets slots hold a function's code and defaults, which reloading replaces."""

    def __init__(self, function: types.FunctionType) -> None:
        self._function = function

    def __getitem__(self, name: str) -> object:
        return getattr(self._function, name)


def _package(module_name: object) -> str:
    return module_name.partition(".")[0] if isinstance(module_name, str) else ""


def _numpy_state(generator: Any) -> str:
    state = getattr(generator, "_bit_generator", generator).state
    words = state["state"]
    return repr(
        (state.get("uinteger"), [bytes(w) if hasattr(w, "size") else w for w in words.values()])
    )


class Watcher:
    """Makes a Watch during one call. It shows the tensors that it finds to `capture`."""

    def __init__(self, capture: _C._Capture) -> None:
        self._capture = capture
        self._entries: dict[tuple[int, object], Entry] = {}
        self._size = 0
        self._seen: dict[int, object] = {}
        self._queue: deque[tuple[Any, str, str | None]] = deque()
        self._codes: set[int] = set()
        self._attributes = {"__wrapped__"}
        self._methods = {"__call__"}
        self._read: set[str] = set()
        self._strings: set[str] = set()
        # What waits for code to name it, or to run.
        self._unnamed: defaultdict[str, list[tuple[Any, Any, str]]] = defaultdict(list)
        self._unnamed_options: defaultdict[str, list[tuple[Any, Any, str]]] = defaultdict(list)
        self._idle: defaultdict[int, list[types.FunctionType]] = defaultdict(list)
        self._generators: list[tuple[Any, str]] = []
        self._options: list[Entry] = []
        # Whether some code takes all of an object's attributes, as `vars` does.
        self._takes_all = False
        self._is_on = True
        self._is_collecting = False

    def add(self, value: object, path: str) -> None:
        """Starts from something that the function is given."""
        self._queue.append((value, path, None))
        self._drain()

    def stop(self) -> None:
        self._is_on = False

    @contextmanager
    def following_calls(self) -> Iterator[None]:
        if (numpy_random := sys.modules.get("numpy.random")) is not None:
            self._add_generator(numpy_random.get_bit_generator())
        previous = sys.getprofile()
        with self._overlooking_collections():
            sys.setprofile(self._on_event)
            try:
                yield
            finally:
                # cProfile's hook is an object that only it can install.
                sys.setprofile(previous if callable(previous) else None)
                if previous is not None and not callable(previous):
                    previous.enable()

    @contextmanager
    def _overlooking_collections(self) -> Iterator[None]:
        """The garbage collector's callbacks and finalizers are not the function's doing."""
        thread = threading.get_ident()

        def mark(wanted: str, phase: str, _: object) -> None:
            if phase == wanted and threading.get_ident() == thread:
                self._is_collecting = phase == "start"

        first, last = functools.partial(mark, "start"), functools.partial(mark, "stop")
        gc.callbacks[:] = [first, *gc.callbacks, last]
        try:
            yield
        finally:
            gc.callbacks[:] = [each for each in gc.callbacks if each not in (first, last)]

    def check_unrepeatable(self) -> None:
        """Looks for changes that no graph would make again."""
        if any(_numpy_state(generator) != state for generator, state in self._generators):
            self._capture.interrupt(_DRAWS)
        self._check_options()

    def _check_options(self) -> None:
        # A graph reads an optimizer's options before it runs.
        for entry in Watch(self._options).changes():
            self._capture.interrupt(f"changes `{entry.path}`")

    def finish(self) -> tuple[Watch, list[Entry], list[Entry]]:
        """What still holds; and what the function changed, which it reads or only writes."""
        changed = list(Watch(list(self._entries.values())).changes())
        gone = set(map(id, changed))
        holding = Watch([entry for entry in self._entries.values() if id(entry) not in gone])
        read: list[Entry] = []
        written: list[Entry] = []
        for entry in changed:
            names = entry.names
            if isinstance(entry.value, int) and entry.key is None:
                names = set(list(entry.owner)[entry.value :]) or {None}
            (read if None in names or names & self._read else written).append(entry)
        return holding, read, written

    def _on_event(self, frame: types.FrameType, event: str, argument: Any) -> None:
        # A custom op's kernel runs outside the trace, and a graph calls it anew.
        if not self._is_on or self._is_collecting or not _C._is_tracing():
            return
        if event == "call":
            if id(frame.f_code) not in self._codes:
                self._enter(frame.f_code, frame.f_globals)
            if frame.f_code is _NativeOptimizer.step.__code__:
                self._check_options()
        elif event == "c_call":
            owner = getattr(argument, "__self__", None)
            if _package(frame.f_globals.get("__name__")) in _LIBRARIES:
                return
            if isinstance(owner, random.Random):
                self._capture.interrupt(_DRAWS)
            elif (owner is time and argument is not time.sleep) or (
                getattr(argument, "__qualname__", "").endswith((".now", ".utcnow", ".today"))
            ):
                self._capture.interrupt("reads the clock")

    def _enter(self, code: types.CodeType, global_names: dict[str, Any]) -> None:
        self._codes.add(id(code))
        self._seen[id(code)] = code
        module = global_names.get("__name__")
        package = _package(module)
        if str(module).startswith(__package__) or code.co_name == "<module>":
            return
        if package in _RANDOM_MODULES:
            self._capture.interrupt(_DRAWS)
        if f"{module}.".startswith(_SHARING_MODULES) or code.co_qualname == "Thread.start":
            self._capture.interrupt("works with another thread or process")
        for function in self._idle.pop(id(code), ()):
            self._open_function(function)
        # Other libraries keep state of their own, which would only be noise.
        if package not in _LIBRARIES or package in ("plait", "collections"):
            names = names_in(code)
            self._read |= names.read
            self._methods |= names.methods
            self._attributes |= names.attributes
            # A layer's "momentum" or "eps" is not the optimizer's option of that name.
            strings = set() if str(module).startswith("plait.nn.") else names.strings
            self._strings |= strings
            for name in sorted(names.attributes | names.methods):
                for waiting in self._unnamed.pop(name, ()):
                    self._offer(name, *waiting)
            for name in sorted(strings):
                for waiting in self._unnamed_options.pop(name, ()):
                    self._add_slot(name, *waiting)
            if package not in _LIBRARIES:
                self._follow_program(names, global_names)
        self._drain()

    def _follow_program(self, names: Names, global_names: dict[str, Any]) -> None:
        """What only the user's own code leads to."""
        for name in sorted(names.globals):
            self._add_slot(name, global_names, name, "")
        for name in sorted(names.imports):
            for full in (name.partition(".")[0], name, f"{global_names.get('__package__')}.{name}"):
                self._queue.append((sys.modules.get(full.rstrip(".")), name, None))
        if names.takes_all and not self._takes_all:
            self._takes_all = True
            for name in list(self._unnamed):
                for waiting in self._unnamed.pop(name):
                    self._offer(name, *waiting)

    def _add_entry(self, owner: Any, key: Any, value: Any, path: str, name: str | None) -> None:
        place = (id(owner), key if key is not None else type(value))
        self._entries.setdefault(place, Entry(owner, key, value, path, set())).names.add(name)
        self._size += len(value) if key is None and isinstance(value, tuple) else 1

    def _add_slot(self, name: str, owner: Any, key: Any, parent: str) -> None:
        if (id(owner), key) not in self._entries:
            value = _C._read_slot(owner, key, _ABSENT)
            # A module's children and tensors go by their own names.
            path = parent if name in ("_modules", "entries") else f"{parent}.{name}".lstrip(".")
            self._add_entry(owner, key, value, path or name, name)
            self._queue.append((value, path, name))

    def _offer(self, name: str, owner: Any, key: Any, parent: str) -> None:
        """Watches an attribute, now or once code names it."""
        value = _C._read_slot(owner, key, _ABSENT)
        if (
            name in self._attributes
            or (name in self._methods and _can_be_called(value))
            or (self._takes_all and _is_setting(name, value))
        ):
            self._add_slot(name, owner, key, parent)
        else:
            self._unnamed[name].append((owner, key, parent))

    def _drain(self) -> None:
        while self._queue and self._is_on:
            value, path, name = self._queue.popleft()
            if type(value) in _ATOMS or value is _ABSENT:
                continue
            if issubclass(type(value), Tensor):
                self._add_tensor(value, path)
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._open(value, path, name)
            elif entry := self._entries.get((id(value), tuple)):
                entry.names.add(name)
            if self._size > MAX_ENTRIES:
                self._capture.interrupt(f"can reach over {MAX_ENTRIES:,} Python values")

    def _add_tensor(self, tensor: Tensor, path: str) -> None:
        # A parameter is better known by its place in a model than by that in an optimizer.
        if id(tensor) not in self._seen or not ("param_groups" in path or "a key of" in path):
            self._capture.add_captured(tensor, path.encode(errors="replace").decode())

    def _open(self, value: Any, path: str, name: str | None) -> None:
        def follow(*parts: object) -> None:
            self._queue.extend((part, path, name) for part in parts)

        kind = type(value)
        if issubclass(kind, dict | list | set | deque | tuple | frozenset):
            self._open_container(value, path, name)
        elif kind is types.FunctionType:
            if id(value.__code__) in self._codes:
                self._open_function(value)
            else:
                self._idle[id(value.__code__)].append(value)
        elif kind is types.MethodType:
            follow(value.__self__, value.__func__)
        elif kind is types.BuiltinMethodType or kind.__name__ == "nb_bound_method":
            follow(value.__self__)
        elif issubclass(kind, functools.partial):
            follow(value.func, value.args, value.keywords)
        elif issubclass(kind, staticmethod | classmethod):
            follow(value.__func__)
        elif issubclass(kind, property):
            follow(value.fget)
        elif issubclass(kind, _NativeOptimizer):
            self._open_groups(value, path)
        elif _package(kind.__module__) == "numpy":
            self._open_numpy(value, path, name)
        elif kind is weakref.ref:
            follow(value())
        elif issubclass(kind, _DICT_VIEWS):
            follow(*gc.get_referents(value))
        elif issubclass(kind, weakref.ProxyTypes):
            self._capture.interrupt(f"uses the weak proxy `{path}`")
        elif hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
            self._capture.interrupt(f"uses the iterator `{path}`")
        self._open_attributes(value, path)

    def _open_container(self, container: Any, path: str, name: str | None) -> None:
        is_dict = isinstance(container, dict)
        pairs = list(dict.items(container) if is_dict else enumerate(container))
        if not isinstance(container, tuple | frozenset):
            snapshot = [part for pair in pairs for part in (pair if is_dict else pair[1:])]
            self._add_entry(container, None, tuple(snapshot), path, name)
        for label, item in pairs:
            if type(label) not in _ATOMS:
                self._queue.append((label, f"a key of {path}", name))
            if type(item) not in _ATOMS:
                step = f".{label}" if isinstance(label, str | int) else ""
                self._queue.append((item, (path + step).lstrip("."), name))

    def _open_function(self, function: types.FunctionType) -> None:
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            self._add_slot(name, cell, name, "")
        if _package(function.__module__) not in _LIBRARIES:
            definition = _Definition(function)
            for name in ("__code__", "__defaults__"):
                self._add_entry(definition, name, definition[name], function.__name__, None)
        self._queue.append((function.__defaults__, function.__name__, None))
        self._queue.append((function.__kwdefaults__, function.__name__, None))

    def _open_groups(self, optimizer: _NativeOptimizer, path: str) -> None:
        """A graph reads these options anew in each run, so only Python's uses of them count."""
        for group in optimizer.param_groups:
            self._seen[id(group)] = group
            for key in group:
                option = f"{path}.param_groups.{key}".lstrip(".")
                self._options.append(Entry(group, key, group[key], option, set()))
                if key in self._strings or key == "params":
                    self._add_slot(key, group, key, f"{path}.param_groups")
                else:
                    self._unnamed_options[key].append((group, key, f"{path}.param_groups"))
        self._add_slot("state", vars(optimizer), "state", path)

    def _open_numpy(self, value: Any, path: str, name: str | None) -> None:
        if is_numpy(value, "ndarray"):
            if value.nbytes > MAX_ARRAY_BYTES:
                self._capture.interrupt(
                    f"uses the NumPy array `{path}`, which is too large to watch"
                )
            else:
                self._add_entry(_ArrayView(value), "unchanged", True, path, name)
        elif hasattr(value, "_bit_generator"):
            self._add_generator(value)

    def _add_generator(self, generator: Any) -> None:
        self._generators.append((generator, _numpy_state(generator)))

    def _open_attributes(self, value: Any, path: str) -> None:
        kind = type(value)
        if issubclass(kind, type):
            if _package(value.__module__) in sys.stdlib_module_names:
                return
            self._queue.extend((base, base.__name__, None) for base in value.__bases__)
        elif issubclass(kind, types.ModuleType):
            if _package(value.__name__) in _LIBRARIES:
                return
        else:
            self._queue.append((kind, kind.__name__, None))
            for name, member in _members(kind):
                self._offer(name, value, member, path)
        try:
            attributes = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return
        if issubclass(kind, type):
            attributes = vars(value)
        if kind is not types.FunctionType and value is not sys.modules.get("__main__"):
            # A new attribute may hide one of the class, or answer a `hasattr`.
            self._add_entry(attributes, None, len(attributes), f"the attributes of {path}", None)
        for name in list(attributes):
            self._offer(name, attributes, name, path)


def _can_be_called(value: object) -> bool:
    return callable(value) or isinstance(value, staticmethod | classmethod)


def _is_setting(name: str, value: object) -> bool:
    return not name.startswith("_") and (
        type(value) in _ATOMS or issubclass(type(value), tuple | list | Tensor)
    )


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """The descriptors of what a class keeps in `__slots__`."""
    for base in kind.__mro__:
        if "__slots__" in vars(base):
            for name, member in vars(base).items():
                if isinstance(member, types.MemberDescriptorType):
                    yield name, member


def put_back(entry: Entry, is_spoiled: Callable[[object], bool]) -> None:
    """Undoes a change that left something spoiled in a slot, a list or a dict."""
    owner, key, before = entry.owner, entry.key, entry.value
    if key is None:
        if isinstance(before, tuple) and type(owner) is list and any(map(is_spoiled, owner)):
            owner[:] = before
        elif isinstance(before, tuple) and isinstance(owner, dict):
            earlier = dict(zip(before[::2], before[1::2], strict=True))
            for name in [name for name in owner if is_spoiled(owner[name])]:
                if name in earlier:
                    owner[name] = earlier[name]
                else:
                    del owner[name]
    elif before is not _ABSENT and is_spoiled(_C._read_slot(owner, key, _ABSENT)):
        if isinstance(owner, types.CellType):
            owner.cell_contents = before
        elif isinstance(key, types.MemberDescriptorType):
            key.__set__(owner, before)
        elif isinstance(owner, dict):
            owner[key] = before
