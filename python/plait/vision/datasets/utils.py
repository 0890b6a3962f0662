"""Downloads and archives. A file appears under its name only when it is whole."""

from __future__ import annotations

import hashlib
import os
import urllib.parse
from pathlib import Path

from plait._downloads import download
from plait.vision.datasets._archives import extract_archive
from plait.vision.datasets.vision import Location

__all__ = [
    "calculate_md5",
    "check_integrity",
    "download_and_extract_archive",
    "download_url",
    "extract_archive",
]


def calculate_md5(fpath: Location) -> str:
    """In hexadecimal digits."""
    with open(fpath, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def check_integrity(fpath: Location, md5: str | None = None) -> bool:
    """Whether the file exists, and has this checksum if one is given."""
    return os.path.isfile(fpath) and (md5 is None or calculate_md5(fpath) == md5.lower())


def _destination(url: str, root: Location, filename: Location | None) -> Path:
    name = filename or urllib.parse.urlsplit(url).path.rpartition("/")[2]
    if name in ("", ".", ".."):
        raise ValueError(f"download_url: expected a filename, as {url} ends in none")
    return Path(root, name).expanduser()


def download_url(
    url: str, root: Location, filename: Location | None = None, md5: str | None = None
) -> None:
    """Fetches `url` into the folder `root`, unless the file is there and has the checksum.

    A failed transfer or a wrong checksum is a RuntimeError, and leaves nothing behind.
    """
    path = _destination(url, root, filename)
    if check_integrity(path, md5):
        return
    path.parent.mkdir(parents=True, exist_ok=True)

    def check(draft: Path) -> None:
        if md5 is not None and (actual := calculate_md5(draft)) != md5.lower():
            raise RuntimeError(f"expected the MD5 checksum {md5} for {url}, but got {actual}")

    download(url, path, check)


def download_and_extract_archive(
    url: str,
    download_root: Location,
    extract_root: Location | None = None,
    filename: Location | None = None,
    md5: str | None = None,
    remove_finished: bool = False,
    *,
    max_bytes: int | None = None,
    max_entries: int | None = None,
) -> None:
    """`download_url`, then `extract_archive`, by default into the same folder."""
    download_url(url, download_root, filename, md5)
    archive = _destination(url, download_root, filename)
    extract_archive(
        archive,
        extract_root or download_root,
        remove_finished,
        max_bytes=max_bytes,
        max_entries=max_entries,
    )
