"""Unpacks archives. Only plain files and folders come out, and only inside the destination."""

from __future__ import annotations

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from plait.vision.datasets.vision import Location

_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_TAR_ENDINGS = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", *(f".tar{end}" for end in _DECOMPRESSORS))
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError)

# A name, and the content of a file or None for a folder.
_Members = Iterator[tuple[str, IO[bytes] | None]]


def extract_archive(
    from_path: Location, to_path: Location | None = None, remove_finished: bool = False
) -> Location:
    """Unpacks a tar or zip archive, or one .gz, .bz2 or .xz file, into the folder `to_path`.

    That is by default the archive's own. Returns the folder, or the one file. An archive that is
    damaged or holds a path that leads out of the folder is a RuntimeError, as is a tar archive
    with a link or a device, and none of it is unpacked.
    """
    archive = Path(from_path).expanduser()
    folder = archive.parent if to_path is None else Path(to_path).expanduser()
    result = folder
    if archive.name.lower().endswith(_TAR_ENDINGS):
        members = _tar_members(archive)
    elif archive.suffix.lower() == ".zip":
        members = _zip_members(archive)
    elif archive.suffix.lower() in _DECOMPRESSORS:
        members, result = _only_member(archive), folder / archive.stem
    else:
        raise RuntimeError(f"cannot unpack {archive}: expected .tar, .zip, .gz, .bz2 or .xz")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".plait-", dir=folder) as draft:
        try:
            _unpack(members, Path(draft), folder.resolve())
        except MemoryError:
            raise RuntimeError(f"cannot unpack {archive}: it needs too much memory") from None
        except (*_DAMAGE, OSError) as error:
            # gzip and bz2 report damage as an OSError without a number.
            if isinstance(error, OSError) and error.errno is not None:
                raise
            raise RuntimeError(f"cannot unpack {archive}: {error}") from error
        _move_contents(Path(draft), folder)
    if remove_finished:
        archive.unlink()
    return str(result) if isinstance(from_path, str) else result


def _tar_members(archive: Path) -> _Members:
    with tarfile.open(archive) as tar:
        for member in tar:
            if not (member.isfile() or member.isdir()):
                raise ValueError(f"{member.name!r} is neither a file nor a folder")
            yield member.name, tar.extractfile(member)
        # The compressor's checksum comes after the last member.
        while tar.fileobj and tar.fileobj.read(1 << 16):
            pass


def _zip_members(archive: Path) -> _Members:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.infolist():
            with zipped.open(member) as content:
                yield member.filename, None if member.is_dir() else content


def _only_member(archive: Path) -> _Members:
    with _DECOMPRESSORS[archive.suffix.lower()](archive) as content:
        yield archive.stem, content


def _unpack(members: _Members, draft: Path, folder: Path) -> None:
    for name, content in members:
        # Resolving also finds a way out through a link that the folder already holds.
        is_inside = (folder / name).resolve().is_relative_to(folder)
        if not is_inside or Path(name).is_absolute() or ".." in Path(name).parts:
            raise ValueError(f"{name!r} leads out of {folder}")
        path = draft / name
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)


def _move_contents(source: Path, target: Path) -> None:
    """A new folder arrives in one step. One that exists keeps its other files."""
    for path in list(source.iterdir()):
        try:
            path.replace(target / path.name)
        except OSError:
            # Tried in this order, as another process may be unpacking the same archive.
            if not (path.is_dir() and (target / path.name).is_dir()):
                raise
            _move_contents(path, target / path.name)
