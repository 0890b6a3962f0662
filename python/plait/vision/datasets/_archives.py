"""Unpacks archives. Only plain files and folders come out, and only inside the destination."""

from __future__ import annotations

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from plait.vision.datasets import _decompress
from plait.vision.datasets._decompress import Pieces
from plait.vision.datasets.vision import Location

_COMPRESSIONS = (".gz", ".bz2", ".xz")
_TAR_ENDINGS = (".tar", ".tgz", ".tbz", ".tbz2", ".txz", *(f".tar{end}" for end in _COMPRESSIONS))
_DAMAGE = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, ValueError, OverflowError, RuntimeError),
)

_EXPANSION, _LEAST_BYTES = 100, 64 << 20
_BYTES_PER_ENTRY, _LEAST_ENTRIES = 32, 10_000
#: The strongest of xz's presets needs 65 MiB.
_LEAST_XZ_MEMORY = 96 << 20
#: An entry's headers and padding in a tar archive.
_TAR_OVERHEAD = 2048
_DEEPEST = 100

# A name, and the content of a file or None for a folder.
_Members = Iterator[tuple[str, Pieces | None]]


@dataclass(frozen=True)
class _Limits:
    bytes: int
    entries: int

    @property
    def xz_memory(self) -> int:
        return max(self.bytes, _LEAST_XZ_MEMORY)

    def check_bytes(self, count: int) -> None:
        if count > self.bytes:
            raise ValueError(f"it holds more than {self.bytes} bytes; max_bytes= raises that limit")

    def check_entries(self, count: int) -> None:
        if count > self.entries:
            raise ValueError(
                f"it holds more than {self.entries} files and folders; max_entries= raises that "
                "limit"
            )


def _limit(name: str, given: int | None, default: int) -> int:
    if given is not None and not given >= 0:
        raise ValueError(f"extract_archive: expected {name} of at least 0, but got {given}")
    return default if given is None else int(min(given, 2**62))


def extract_archive(
    from_path: Location,
    to_path: Location | None = None,
    remove_finished: bool = False,
    *,
    max_bytes: int | None = None,
    max_entries: int | None = None,
) -> Location:
    """Unpacks a tar or zip archive, or one .gz, .bz2 or .xz file, into the folder `to_path`.

    That is by default the archive's own. Returns the folder, or the one file. An archive that is
    damaged or holds a path that leads out of the folder is a RuntimeError, as is a tar archive
    with a link or a device, and none of it is unpacked.

    So is one that holds more than `max_bytes`, by default 100 times its own size and at least
    64 MiB, or more than `max_entries` files and folders, by default one for each 32 of its own
    bytes and at least 10,000.
    """
    archive = Path(from_path).expanduser()
    folder = archive.parent if to_path is None else Path(to_path).expanduser()
    is_tar, suffix = archive.name.lower().endswith(_TAR_ENDINGS), archive.suffix.lower()
    if not is_tar and suffix not in (".zip", *_COMPRESSIONS):
        raise RuntimeError(f"cannot unpack {archive}: expected .tar, .zip, .gz, .bz2 or .xz")
    size = archive.stat().st_size
    limits = _Limits(
        _limit("max_bytes", max_bytes, max(_EXPANSION * size, _LEAST_BYTES)),
        _limit("max_entries", max_entries, max(size // _BYTES_PER_ENTRY, _LEAST_ENTRIES)),
    )
    result = folder
    if is_tar:
        members = _tar_members(archive, limits)
    elif suffix == ".zip":
        members = _zip_members(archive, limits)
    else:
        members, result = _only_member(archive, limits), folder / archive.stem
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".plait-", dir=folder) as draft:
        try:
            _unpack(members, Path(draft), folder.resolve(), limits)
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


def _tar_stream(pieces: Pieces, limits: _Limits) -> Pieces:
    """Headers and padding are never written, but take time and memory too."""
    count = -_TAR_OVERHEAD * limits.entries - tarfile.RECORDSIZE
    for piece in pieces:
        limits.check_bytes(count := count + len(piece))
        yield piece


class _CheckedHeader(tarfile.TarInfo):
    """`tarfile` alone takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            # Reading to the end also reaches the compressor's checksum.
            rest = _decompress.pieces_of(tar.fileobj)
            is_end = isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
            if is_end and not any(piece.strip(b"\0") for piece in rest):
                raise
            raise ValueError(f"it is damaged or cut short at byte {tar.offset}") from error


def _tar_members(archive: Path, limits: _Limits) -> _Members:
    with archive.open("rb") as file:
        pieces = _decompress.decompressed(file, _decompress.compression_of(file), limits.xz_memory)
        pieces = _tar_stream(pieces, limits)
        stream: Any = _decompress.PieceFile(pieces)
        with tarfile.open(
            fileobj=stream, mode="r|", bufsize=_decompress.PIECE_BYTES, tarinfo=_CheckedHeader
        ) as tar:
            for member in tar:
                if not (member.isfile() or member.isdir()):
                    raise ValueError(f"{member.name!r} is neither a file nor a folder")
                limits.check_bytes(member.size)
                content = tar.extractfile(member)
                yield member.name, None if content is None else _decompress.pieces_of(content)


def _zip_members(archive: Path, limits: _Limits) -> _Members:
    with zipfile.ZipFile(archive) as zipped:
        members = zipped.infolist()
        limits.check_entries(len(members))
        limits.check_bytes(sum(member.file_size for member in members))
        for member in members:
            content = _decompress.zip_member(zipped, member, limits.xz_memory)
            yield member.filename, None if member.is_dir() else content


def _only_member(archive: Path, limits: _Limits) -> _Members:
    with archive.open("rb") as file:
        yield archive.stem, _decompress.decompressed(file, archive.suffix.lower(), limits.xz_memory)


def _unpack(members: _Members, draft: Path, folder: Path, limits: _Limits) -> None:
    written = entries = 0
    for name, content in members:
        parts = Path(name).parts
        if len(parts) > _DEEPEST:
            raise ValueError(f"{name!r:.100} lies more than {_DEEPEST} folders deep")
        # Resolving also finds a way out through a link that the folder already holds.
        is_inside = (folder / name).resolve().is_relative_to(folder)
        if not is_inside or Path(name).is_absolute() or ".." in parts:
            raise ValueError(f"{name!r} leads out of {folder}")
        path = draft / name
        # One name can imply many folders.
        entries += 1 + sum(1 for _ in takewhile(lambda above: not above.exists(), path.parents))
        limits.check_entries(entries)
        (path if content is None else path.parent).mkdir(parents=True, exist_ok=True)
        if content is not None:
            with path.open("wb") as file:
                for piece in content:
                    limits.check_bytes(written := written + len(piece))
                    file.write(piece)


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
