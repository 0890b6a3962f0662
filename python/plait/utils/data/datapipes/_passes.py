"""Wraps a pipe's `__iter__`, so that each pass resets the pipe and ends the one before."""

from __future__ import annotations

import functools
import inspect
import reprlib
from collections.abc import Generator, Iterator
from typing import Any, Protocol

_BLAME = "This exception is thrown by __iter__ of "


class _Pipe(Protocol):
    """What `IterDataPipe` keeps track of its passes with."""

    _valid_iterator_id: int | None
    _number_of_samples_yielded: int

    def __iter__(self) -> Iterator[Any]: ...
    def _plait_begin_pass(self) -> Any: ...
    def _plait_check_pass(self, token: Any) -> None: ...


def supervise(kind: Any) -> None:
    """Gives the class a wrapped `__iter__`, unless it inherits one."""
    method = kind.__iter__
    if "__iter__" not in vars(kind) and hasattr(method, "_plait_supervised"):
        return
    is_generator = inspect.isgeneratorfunction(method)

    @functools.wraps(method)
    def __iter__(self: _Pipe) -> Any:
        if type(self).__iter__ is not __iter__:  # `super().__iter__()` is part of the same pass
            return method(self)
        return (_generate if is_generator else _Pass)(self, method(self))

    vars(__iter__)["_plait_supervised"] = True
    kind.__iter__ = __iter__


def describe(pipe: object) -> str:
    """The call that would make the pipe, with those arguments that it kept under their names."""
    brief = reprlib.Repr()
    brief.maxlist = brief.maxtuple = 10
    brief.maxstring = brief.maxother = 200
    names = sorted(inspect.signature(type(pipe).__init__).parameters.keys() & vars(pipe).keys())
    values = (getattr(pipe, name) for name in names)
    shown = (value.__name__ if inspect.isfunction(value) else brief.repr(value) for value in values)
    arguments = ", ".join(f"{name}={text}" for name, text in zip(names, shown, strict=True))
    return f"{type(pipe).__name__}({arguments})"


def _generate(pipe: _Pipe, items: Generator[Any, Any, Any]) -> Iterator[Any]:
    """The pass of a generator, which begins only when its first item is asked for."""
    token, request, send = pipe._plait_begin_pass(), None, items.send
    try:
        while True:
            try:
                item = send(request)
            except StopIteration:
                return
            except Exception as error:
                if not any(note.startswith(_BLAME) for note in getattr(error, "__notes__", ())):
                    error.add_note(_BLAME + describe(pipe))
                raise
            pipe._number_of_samples_yielded += 1
            request = yield item
            if pipe._valid_iterator_id != token:
                pipe._plait_check_pass(token)
    finally:
        items.close()


class _Pass:
    """The pass of any other iterator, whose own methods stay within reach."""

    def __init__(self, pipe: _Pipe, items: Iterator[Any]) -> None:
        self._pipe, self._items = pipe, items
        self._token = pipe._plait_begin_pass()

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Any:
        self._pipe._plait_check_pass(self._token)
        item = next(self._items)
        self._pipe._number_of_samples_yielded += 1
        return item

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_items"), name)
