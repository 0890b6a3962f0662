"""Fuzzes one parser: targets.py NAME LIBFUZZER_ARGUMENT...

A parser may refuse its input with a documented error. Anything else is a finding.
"""

import contextlib
import io
import os
import re
import shutil
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import atheris
import xxhash

import plait

with atheris.instrument_imports(include=["plait", "pickletools", "tarfile", "zipfile"]):
    from plait._torch_files import reader  # noqa: F401
    from plait.vision import io as images
    from plait.vision.datasets import _archives
    from plait.vision.datasets import cifar as cifar_module

SCRATCH = tempfile.TemporaryDirectory()


@contextlib.contextmanager
def refusal(*kinds):
    try:
        yield
    except kinds as error:
        if re.search("OutOfMemory|MemoryError|out of memory", repr((error, error.__cause__))):
            raise


def as_file(data, name="input"):
    path = Path(SCRATCH.name, name)
    path.write_bytes(data)
    return path


def sealed(data):
    """A checkpoint from its header, a zero and its values. No mutation would find the checksum."""
    header, _, values = data.partition(b"\0")
    digits = rb'(?<="plait.header_checksum":")\w{16}'
    header = re.sub(digits, b"0" * 16, header)
    header = re.sub(digits, xxhash.xxh3_64_hexdigest(header).encode(), header)
    return len(header).to_bytes(8, "little") + header + values


def with_png_checksums(data):
    fixed, start = bytearray(data), 8
    while (end := start + 8 + int.from_bytes(data[start : start + 4])) + 4 <= len(data):
        fixed[end : end + 4] = zlib.crc32(data[start + 4 : end]).to_bytes(4)
        start = end + 4
    return fixed


def checkpoint(data):
    with refusal(RuntimeError):
        plait.load(io.BytesIO(sealed(data)))


def graph(data):
    with refusal(RuntimeError):
        str(plait.Graph.load(as_file(sealed(data))))


def pytorch(data):
    with refusal(RuntimeError):
        plait.load(io.BytesIO(data), map_location="cpu")


def idx(data):
    with refusal(RuntimeError):
        plait._C._read_idx(str(as_file(data)))


def cifar(data):
    with refusal(RuntimeError):
        cifar_module._read_pickle(as_file(data), "labels")
    with refusal(RuntimeError):
        cifar_module._read_records(as_file(data), 1)


def image(data):
    path = as_file(with_png_checksums(data) if data[1:4] == b"PNG" else data)
    for mode in ("UNCHANGED", "RGB", "GRAY_ALPHA"):
        with refusal(OSError, ValueError):
            images.read_image(path, mode, apply_exif_orientation=True, max_pixels=2**18)


def archive(data):
    path = as_file(data, "input.zip" if data[:2] == b"PK" else "input.tar")
    inner = Path(SCRATCH.name, "inner")
    shutil.rmtree(inner, ignore_errors=True)
    with refusal(RuntimeError, OSError):
        _archives.extract_archive(path, inner)


def keep_writes_inside(event, arguments):
    """An audit hook, which stops an escape before it happens."""
    if event == "os.mkdir" or (event == "open" and arguments[1] == "w"):
        target = Path(os.path.realpath(arguments[0]))
        assert target.parent == Path(SCRATCH.name) or Path(SCRATCH.name, "inner") in target.parents


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.addaudithook(keep_writes_inside)
    atheris.Setup(sys.argv[1:], globals()[sys.argv[1]])
    atheris.Fuzz()
