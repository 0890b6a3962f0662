"""Builds plain data from a pickle.

`pickle.Unpickler` is not used even with a restricted `find_class`: a few bytes can make it allocate
without bound, or overflow the stack while it hashes a key. Here nothing is imported or called but
what the caller lists, and time and memory are linear in the pickle's length.
"""

import pickletools
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any, BinaryIO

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
_ATOMS = (str, int, float, bytes, type(None), _C.dtype, _C.device)
_LONGEST_KEY = 64


class Refused(Exception):
    """The file may be sound, but holds what plait does not load."""


class NeedsCode(Refused):
    """It names a class or a function that is not allowed."""


def checked_keys(keys: Iterable[Any]) -> list[Any]:
    """The keys, if each is cheap to hash."""
    listed = list(keys)
    for key in listed:
        parts = key if isinstance(key, tuple) and len(key) <= _LONGEST_KEY else (key,)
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
        return self._stack.pop()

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
                stack.append(self._memo[argument])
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
                list.extend(self._stack[-1], items)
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
            case "REDUCE":
                function, arguments = self._pop(2)
                self._charge(arguments)
                # Only `names` can have put something callable on the stack.
                stack.append(function(*arguments))
            case "BUILD":
                state = stack.pop()
                self._charge((state,))
                self._set_attributes(stack[-1], state)
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise Refused(f"it uses the pickle instruction {opcode}, which data does not need")

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_to_mark(self) -> list[Any]:
        items, self._stack = self._stack, self._marked.pop()
        return items

    def _set_items(self, items: list[Any]) -> None:
        target = self._stack[-1]
        if not isinstance(target, dict):
            raise ValueError(f"it sets items of a {type(target).__name__}")
        for key, value in zip(checked_keys(items[::2]), items[1::2], strict=True):
            target[key] = value

    def _find(self, module: object, name: object) -> Any:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise ValueError("the name of a global is not a string")
        qualified = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if qualified not in self._names:
            raise NeedsCode(f"it needs {qualified!r:.200}, and plait never runs pickled code")
        return self._names[qualified]

    def _charge(self, arguments: object) -> None:
        if not isinstance(arguments, tuple):
            raise ValueError("the arguments of a call are not a tuple")
        copied = (x for x in arguments if isinstance(x, Sized) and not isinstance(x, _C.Tensor))
        self._allowance -= len(arguments) + sum(map(len, copied))
        if self._allowance < 0:
            raise Refused("it repeats its values so often that they would outgrow the file")
