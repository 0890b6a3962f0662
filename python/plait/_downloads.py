"""Fetches files. One appears under its name only when it is whole and has passed its check."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

_PATIENCE_IN_SECONDS = 60


def download(url: str, path: Path, check: Callable[[Path], None], progress: bool = True) -> None:
    """`check` gets the finished draft, and raises to refuse it. A failure leaves nothing behind."""
    target = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".plait-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        _fetch(url, draft, progress)
        check(draft)
        draft.replace(target)


def _fetch(url: str, path: Path, progress: bool) -> None:
    # These are slow to import, and every spawned worker would pay for them.
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    from tqdm.auto import tqdm

    request = Request(url, headers={"User-Agent": "plait"})
    try:
        with urlopen(request, timeout=_PATIENCE_IN_SECONDS) as response, path.open("wb") as file:
            size = getattr(response, "length", None)
            with tqdm(
                desc=path.name, total=size, unit="B", unit_scale=True, disable=not progress
            ) as bar:
                while chunk := response.read(1 << 16):
                    bar.update(file.write(chunk))
            # Reading in pieces does not notice a connection that closes early.
            if size is not None and file.tell() != size:
                raise ConnectionError(f"it ended after {file.tell()} of {size} bytes")
            file.flush()
            os.fsync(file.fileno())
    except (OSError, HTTPException) as error:
        raise RuntimeError(f"cannot download {url}: {error}") from error
