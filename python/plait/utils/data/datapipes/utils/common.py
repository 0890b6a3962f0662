"""Lists, opens and closes files for pipes, and checks their arguments."""

from __future__ import annotations

import fnmatch
import inspect
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

__all__ = [
    "StreamWrapper",
    "get_file_binaries_from_pathnames",
    "get_file_pathnames_from_root",
    "match_masks",
    "validate_input_col",
    "validate_pathname_binary_tuple",
]

Location = str | os.PathLike[str]

# How deep `close_streams` looks, which also ends its walk through a list that holds itself.
_DEEPEST = 10


class StreamWrapper:
    """Stands for a file object, and closes it when the last reference goes.

    A member of an archive names the archive's stream as its `parent_stream`.
    """

    def __init__(
        self, file_obj: Any, parent_stream: StreamWrapper | None = None, name: str | None = None
    ) -> None:
        self.closed = True  # until there is something to close
        if not isinstance(parent_stream, StreamWrapper | None):
            raise RuntimeError(
                f"Parent stream should be StreamWrapper, {type(parent_stream)} was given"
            )
        self.file_obj = file_obj
        self.parent_stream = parent_stream
        self.name = name
        self.child_counter = 0
        self.close_on_last_child = False
        self.closed = False
        if parent_stream is not None:
            parent_stream.child_counter += 1

    @classmethod
    def close_streams(cls, v: object, depth: int = 0) -> None:
        """Closes `v` if it is a wrapper, or else those within its lists, tuples and dicts."""
        if isinstance(v, StreamWrapper):
            v.close()
        elif isinstance(v, (dict, list, tuple)) and depth < _DEEPEST:
            for part in v.values() if isinstance(v, dict) else v:
                cls.close_streams(part, depth + 1)

    def close(self) -> None:
        """Closes the file, and a parent that was waiting only for this one."""
        if self.closed:
            return
        self.closed = True
        if hasattr(self.file_obj, "close"):
            self.file_obj.close()
        if (parent := self.parent_stream) is not None:
            parent.child_counter -= 1
            if parent.close_on_last_child:
                parent.autoclose()

    def autoclose(self) -> None:
        """Closes the file as soon as it has no open children."""
        self.close_on_last_child = True
        if not self.child_counter:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "file_obj"), name)

    def __dir__(self) -> set[str]:
        return {*super().__dir__(), *dir(self.file_obj)}

    def __iter__(self) -> Iterator[Any]:
        # A generator keeps this wrapper alive, and with it the file open.
        for line in self.file_obj:  # noqa: UP028, as `yield from` would close it after a `break`
            yield line

    def __next__(self) -> Any:
        return next(self.file_obj)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file_obj, None, self.name)

    def __repr__(self) -> str:
        return f"StreamWrapper<{'' if self.name is None else f'{self.name},'}{self.file_obj!r}>"


def match_masks(name: str, masks: str | list[str]) -> bool:
    """Whether the name fits one of the shell patterns, or there are none."""
    patterns = [masks] if isinstance(masks, str) else masks
    return not masks or any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


def get_file_pathnames_from_root(
    root: Location,
    masks: str | list[str],
    recursive: bool = False,
    abspath: bool = False,
    non_deterministic: bool = False,
) -> Iterator[str]:
    """The matching files in a folder and then in its subfolders, or `root` if that is a file."""

    def fail(error: OSError) -> None:
        raise error

    top = os.path.abspath(root) if abspath else os.fspath(root)
    if os.path.isfile(top):
        if match_masks(os.path.basename(top), masks):
            yield top
        return
    for folder, subfolders, names in os.walk(top, onerror=fail):
        if not recursive:
            subfolders.clear()
        if not non_deterministic:
            subfolders.sort()
            names.sort()
        yield from (os.path.join(folder, name) for name in names if match_masks(name, masks))


def get_file_binaries_from_pathnames(
    pathnames: Iterable[Location], mode: str, encoding: str | None = None
) -> Iterator[tuple[str, StreamWrapper]]:
    """Each path with its open file. The modes "b" and "t" mean "rb" and "rt"."""
    mode = f"r{mode}" if mode in ("b", "t") else mode
    for path in pathnames:
        if not isinstance(path, (str, os.PathLike)):
            raise TypeError(f"Expected string type for pathname, but got {type(path)}")
        yield os.fspath(path), StreamWrapper(open(path, mode, encoding=encoding))  # noqa: SIM115


def validate_pathname_binary_tuple(data: object) -> None:
    """Raises a TypeError unless `data` is a pair of a path and a stream."""
    if not isinstance(data, tuple):
        raise TypeError(f"pathname binary data should be tuple type, but it is type {type(data)}")
    if len(data) != 2:
        raise TypeError(f"pathname binary stream tuple length should be 2, but got {len(data)}")
    path, stream = data
    if not isinstance(path, str):
        raise TypeError(
            "pathname within the tuple should have string type pathname, but it is type "
            f"{type(path)}"
        )
    if not isinstance(stream, (io.IOBase, StreamWrapper)):
        raise TypeError(
            "binary stream within the tuple should have IOBase or its subclasses as type, but it "
            f"is type {type(stream)}"
        )


def validate_input_col(fn: Callable[..., Any], input_col: object) -> None:
    """Raises a ValueError unless `fn` can be called with one argument for each column."""
    count = len(input_col) if isinstance(input_col, (list, tuple)) else 1
    try:
        signature = inspect.signature(fn)
    except ValueError:  # some built-in functions do not tell
        return
    try:
        signature.bind(*range(count))
    except TypeError:
        named = getattr(fn, "func", fn)
        raise ValueError(
            f"The function {getattr(named, '__name__', named)} takes {_mismatch(signature, count)}"
        ) from None


def _mismatch(signature: inspect.Signature, count: int) -> str:
    parameters = signature.parameters.values()
    if keywords := sum(p.kind is p.KEYWORD_ONLY and p.default is p.empty for p in parameters):
        return f"{keywords} non-default keyword-only parameters, which is not allowed."
    if len(parameters) < count:
        return f"{len(parameters)} parameters, but {count} are required."
    positional = sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    return f"{positional} positional parameters, but {count} are required."
