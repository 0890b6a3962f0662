"""Decompresses in pieces, so that the reader decides how much memory and time that takes."""

from __future__ import annotations

import bz2
import copy
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

PIECE_BYTES = 1 << 16
Pieces = Iterator[bytes]


def pieces_of(file: Any) -> Pieces:
    while piece := file.read(PIECE_BYTES):
        yield piece


def _lzma_pieces(file: IO[bytes], memory: int, start: bytes = b"") -> Pieces:
    """`lzma.open` has no limit on the dictionary. Streams may follow each other."""
    data = start or file.read(PIECE_BYTES)
    while True:
        decoder = lzma.LZMADecompressor(memlimit=memory)
        while not decoder.eof:
            if decoder.needs_input and not (data := data or file.read(PIECE_BYTES)):
                raise EOFError("it is truncated")
            yield decoder.decompress(data, PIECE_BYTES)
            data = b""
        data = decoder.unused_data.lstrip(b"\0")
        while not data:
            if not (padded := file.read(PIECE_BYTES)):
                return
            data = padded.lstrip(b"\0")


def compression_of(file: io.BufferedReader) -> str:
    """The usual suffix for the file's content, or "" if that is not compressed."""
    signs = {".gz": rb"\x1f\x8b\x08", ".bz2": rb"BZh[1-9]1AY&SY", ".xz": rb"\xfd7zXZ\0"}
    return next((end for end, sign in signs.items() if re.match(sign, file.peek(10))), "")


def decompressed(file: IO[bytes], suffix: str, memory: int) -> Pieces:
    """`memory` bounds xz's dictionary."""
    if suffix == ".xz":
        return _lzma_pieces(file, memory)
    if suffix == ".bz2":
        return pieces_of(bz2.open(file))
    return pieces_of(gzip.open(file) if suffix == ".gz" else file)


def zip_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, memory: int) -> Pieces:
    if member.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with archive.open(member) as content:
            yield from pieces_of(content)
        return
    # zipfile would expand each piece of these whole, whatever size the member claims.
    stored = copy.copy(member)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    checksum = 0
    with archive.open(stored) as raw:
        if member.compress_type == zipfile.ZIP_BZIP2:
            pieces = decompressed(raw, ".bz2", memory)
        else:
            # A .lzma file has the same five properties, and then a size unless its end is marked.
            size = -1 if member.flag_bits & 2 else member.file_size
            start = raw.read(9)[4:] + size.to_bytes(8, "little", signed=True)
            pieces = _lzma_pieces(raw, memory, start)
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
            yield piece
    if checksum != member.CRC:
        raise ValueError(f"{member.filename!r} does not match its checksum")


class PieceFile:
    """Pieces as a file for tarfile, which reads on until it has enough."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._rest = pieces, b""

    def read(self, count: int) -> bytes:
        self._rest = self._rest or next(filter(None, self._pieces), b"")
        piece, self._rest = self._rest[:count], self._rest[count:]
        return piece
