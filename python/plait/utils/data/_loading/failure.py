"""An exception on its way from a worker to the main process."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from typing import NamedTuple

from plait.utils.data._loading.link import INLINE_BYTES, limit_behind

# A character takes up to four bytes.
_LONGEST = INLINE_BYTES // 4


class _Verbatim(str):
    """KeyError shows the `repr` of its message, which would make a traceback one line."""

    def __repr__(self) -> str:
        return str(self)


class Failure(NamedTuple):
    """It holds text, as the exception itself may not survive pickling."""

    name: str
    # Its class and the bases of that, each pickled alone.
    kinds: list[bytes]
    text: str
    # Of the sample within its batch.
    position: int | None

    @classmethod
    def of(cls, error: Exception, position: int | None) -> Failure:
        """Describes the exception."""
        kinds = []
        for kind in type(error).__mro__:
            # A StopIteration would end the pass without a word.
            if issubclass(kind, Exception) and not issubclass(kind, StopIteration):
                with contextlib.suppress(pickle.PicklingError, AttributeError):
                    kinds.append(pickle.dumps(kind))
        text = "".join(traceback.format_exception(error)) + limit_behind(error)
        if len(text) > _LONGEST:
            text = f"{text[: _LONGEST // 2]}\n[...]\n{text[-_LONGEST // 2 :]}"
        return cls(type(error).__name__, kinds[:-1], text, position)

    def exception(self, worker: int, loading: str) -> Exception:
        """Of the first class that takes a message and shows it, or else a RuntimeError."""
        message = _Verbatim(
            f"Caught {self.name} in DataLoader worker process {worker}.\n"
            f"It was loading {loading}.\nOriginal {self.text}"
        )
        for kind in self.kinds:
            with contextlib.suppress(Exception):
                error: Exception = pickle.loads(kind)(message)
                if message in str(error):
                    return error
        return RuntimeError(message)
