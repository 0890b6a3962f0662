"""Writing a file so that nobody sees half of it."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Where to write what replaces `path` if the block succeeds. It has the same name."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".plait-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
