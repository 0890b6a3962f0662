"""Builds plain data from a pickle.

`pickle.Unpickler` is not used even with a restricted `find_class`: a few bytes can make it allocate
without bound, or overflow the stack while it hashes a key. Here nothing is imported or called but
what the caller lists, and time and memory are linear in the pickle's length.
"""

import pickletools
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, BinaryIO, NoReturn

import numpy as np

from plait import _C

_LITERALS = frozenset(
    {
        *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
        *(
            "UNICODE",
            "SHORT_BINUNICODE",
            "BINUNICODE",
            "BINUNICODE8",
            "SHORT_BINSTRING",
            "BINSTRING",
        ),
        *("SHORT_BINBYTES", "BINBYTES", "BINBYTES8", "BYTEARRAY8"),
    }
)
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_CONTAINERS = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_ATOMS = (str, int, float, complex, bytes, type(None), PurePath, np.generic, _C.dtype, _C.device)
_COPIED = (str, bytes, bytearray, list, tuple, dict, set, frozenset)
#: Text up to this length counts as no copy, since many paths repeat the same folders.
_SHORT_TEXT = 256
_LONGEST_KEY = 64


class Refused(Exception):
    """The file may be sound, but holds what plait does not load."""


class NeedsCode(Refused):
    """It names a class or a function that is not allowed."""


class NeedsName(NeedsCode):
    def __init__(self, name: str) -> None:
        super().__init__(f"it needs {name!r:.200}, and plait never runs pickled code")
        self.name = name


class Class:
    """Stands for a class that may be named as an argument, but not called or kept."""

    def __call__(self, *_arguments: object) -> NoReturn:
        raise NeedsCode("it calls a class, and plait never runs pickled code")


@dataclass(eq=False)
class Pending:
    """An object that `finish` makes once the pickle gives its state."""

    finish: Callable[[Any], Any]
    made: Any = None


def checked_keys(keys: Iterable[Any]) -> list[Any]:
    """The keys, if each is cheap to hash."""
    listed = list(keys)
    for key in listed:
        is_short = isinstance(key, tuple | frozenset) and len(key) <= _LONGEST_KEY
        parts = key if is_short else (key,)
        for part in parts:
            if not isinstance(part, _ATOMS) or (isinstance(part, int) and part.bit_length() > 64):
                raise Refused(f"it has a key or set member of type {type(part).__name__}")
    return listed


class Unpickler:
    """`names` gives the value of each global that is allowed, and can be called if it is callable.

    `load_persistent` gives the object for a persistent id. `set_attributes` applies a state.
    """

    def __init__(
        self,
        names: Mapping[str, Any],
        load_persistent: Callable[[Any], Any],
        set_attributes: Callable[[Any, Any], None],
    ) -> None:
        self._names, self._load_persistent = names, load_persistent
        self._set_attributes = set_attributes
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        # What calls may still copy. The memo could otherwise hand one long list to many of them.
        self._allowance = 0

    def load(self, file: BinaryIO) -> Any:
        """Reads one pickle, and leaves the file just after it."""
        for opcode, argument, _ in pickletools.genops(file):
            self._allowance += 8 + (2 * len(argument) if isinstance(argument, Sized) else 0)
            self._step(opcode.name, argument)
        return self._checked_data(self._pop(1))[0]

    def _step(self, opcode: str, argument: Any) -> None:
        stack = self._stack
        match opcode:
            case _ if opcode in _LITERALS:
                stack.append(argument)
            case _ if opcode in _CONSTANTS:
                stack.append(_CONSTANTS[opcode])
            case _ if opcode in _CONTAINERS:
                stack.append(_CONTAINERS[opcode]())
            case "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = stack[-1]
            case "MEMOIZE":
                self._memo[len(self._memo)] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                known = self._memo[argument]
                is_made = isinstance(known, Pending) and known.made is not None
                stack.append(known.made if is_made else known)
            case "MARK":
                self._marked.append(stack)
                self._stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(self._pop(int(opcode[-1]))))
            case "TUPLE":
                items = self._pop_to_mark()
                self._stack.append(tuple(items))
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_to_mark()
                if not isinstance(self._stack[-1], list | deque):
                    raise ValueError(f"it appends to a {type(self._stack[-1]).__name__}")
                self._stack[-1].extend(self._checked_data(items))
            case "FROZENSET":
                items = self._pop_to_mark()
                self._stack.append(frozenset(checked_keys(items)))
            case "ADDITEMS":
                items = self._pop_to_mark()
                set.update(self._stack[-1], checked_keys(items))
            case "SETITEM" | "SETITEMS":
                self._set_items(self._pop(2) if opcode == "SETITEM" else self._pop_to_mark())
            case "GLOBAL":
                stack.append(self._find(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(self._find(*self._pop(2)))
            case "BINPERSID":
                stack.append(self._load_persistent(stack.pop()))
            case "REDUCE" | "NEWOBJ":
                function, arguments = self._pop(2)
                self._charge(arguments)
                stack.append(self._call(opcode, function, arguments))
            case "BUILD":
                self._build(stack.pop())
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise Refused(f"it uses the pickle instruction {opcode}, which data does not need")

    def _checked_data(self, values: list[Any]) -> list[Any]:
        if any(callable(value) or isinstance(value, Pending) for value in values):
            raise NeedsCode("it holds a class, a function or an object that contains itself")
        return values

    def _call(self, opcode: str, function: Any, arguments: tuple[Any, ...]) -> Any:
        # Only `names` can have put something callable on the stack.
        return function(*arguments)

    def _build(self, state: Any) -> None:
        self._charge(state if isinstance(state, tuple) else (state,))
        target = self._stack[-1]
        if isinstance(target, Pending):
            self._stack[-1] = target.made = target.finish(state)
        else:
            self._set_attributes(target, state)

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._marked.pop()
        return items

    def _set_items(self, items: list[Any]) -> None:
        target = self._stack[-1]
        if not isinstance(target, dict):
            raise ValueError(f"it sets items of a {type(target).__name__}")
        for key, value in zip(
            checked_keys(items[::2]), self._checked_data(items[1::2]), strict=True
        ):
            target[key] = value

    def _find(self, module: object, name: object) -> Any:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise ValueError("the name of a global is not a string")
        qualified = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if qualified not in self._names:
            raise NeedsName(qualified)
        return self._names[qualified]

    def _charge(self, arguments: object) -> None:
        if not isinstance(arguments, tuple):
            raise ValueError("the arguments of a call are not a tuple")
        self._allowance -= len(arguments) + sum(
            len(x)
            for x in arguments
            if isinstance(x, _COPIED) and not (isinstance(x, str) and len(x) <= _SHORT_TEXT)
        )
        if self._allowance < 0:
            raise Refused("it repeats its values so often that they would outgrow the file")
