"""A small archive cannot fill the disk or the memory."""

import bz2
import gzip
import io
import lzma
import random
import struct
import tarfile
import tracemalloc
import zipfile
import zlib

import pytest

import plait
from plait.vision.datasets.utils import extract_archive

MIB = 1 << 20
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
}
METHODS = [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def zeros(kind, mebibytes):
    return COMPRESS[kind](bytes(MIB)) * mebibytes


def header(name, size=0, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def zipped(files, method):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def assert_refused(path, content, match, **limits):
    path.write_bytes(content)
    with pytest.raises(RuntimeError, match=f"{path.name}.*{match}"):
        extract_archive(path, **limits)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", COMPRESS)
def test_one_file_has_a_limit_that_can_be_raised(tmp_path, kind):
    path = tmp_path / f"a.{kind}"
    assert_refused(path, zeros(kind, 65), f"{64 * MIB} bytes; max_bytes")
    assert extract_archive(path, max_bytes=65 * MIB).stat().st_size == 65 * MIB


def test_the_limit_grows_with_the_archive(tmp_path):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(random.Random(0).randbytes(MIB)) + zeros("gz", 70))
    assert extract_archive(path).stat().st_size == 71 * MIB


@pytest.mark.parametrize("kind", COMPRESS)
@pytest.mark.parametrize(
    "start",
    [header("a", 4 * MIB), header("long", 4 * MIB, tarfile.GNUTYPE_LONGNAME), header("a")],
    ids=["file", "name", "padding"],
)
def test_every_part_of_a_tar_counts(tmp_path, kind, start):
    content = COMPRESS[kind](start) + zeros(kind, 5)
    assert_refused(tmp_path / f"a.tar.{kind}", content, "max_bytes", max_bytes=MIB, max_entries=9)


def test_entries_count_with_the_folders_that_they_imply(tmp_path):
    path = tmp_path / "a.tgz"
    assert_refused(path, gzip.compress(header("a") * 10_001), "10000 files.*max_entries")
    deep = gzip.compress(header("a/b/c/d/e") + bytes(1024))
    assert_refused(path, deep, "max_entries", max_entries=4)
    assert_refused(path, gzip.compress(header("a/" * 2000 + "b")), "folders deep")
    path.write_bytes(deep)
    assert (extract_archive(path, max_entries=5) / "a/b/c/d/e").is_file()


@pytest.mark.parametrize("method", METHODS)
def test_zip_archives(tmp_path, method):
    path, files = tmp_path / "a.zip", {"a": bytes(range(256)) * 1000, "b": b""}
    content = zipped(files, method)
    assert_refused(path, content, "max_bytes", max_bytes=255_999)
    assert_refused(path, content, "max_entries", max_entries=1)
    checksum = struct.pack("<I", zlib.crc32(files["a"]))
    assert_refused(path, content.replace(checksum, bytes(4)), "(CRC|checksum)")
    path.write_bytes(content)
    extract_archive(path)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


@pytest.mark.parametrize("method", METHODS)
def test_a_zip_member_that_lies_about_its_size_takes_little_memory(tmp_path, method):
    content = zipped({"a": bytes(32 * MIB)}, method)
    content = content.replace(struct.pack("<I", 32 * MIB), struct.pack("<I", 5))
    tracemalloc.start()
    try:
        assert_refused(tmp_path / "a.zip", content, "(CRC|max_bytes)", max_bytes=MIB)
        assert tracemalloc.get_traced_memory()[1] < 12 * MIB
    finally:
        tracemalloc.stop()


def with_dictionary(data, code):
    """An xz file whose one block asks for a dictionary of 2^(12 + code / 2) bytes."""
    content = bytearray(lzma.compress(data, preset=0))
    content[16] = code
    content[20:24] = struct.pack("<I", zlib.crc32(content[12:20]))
    return content


@pytest.mark.parametrize("name", ["a.xz", "a.tar.xz"])
def test_xzs_dictionary_is_bounded(tmp_path, name):
    path, data = tmp_path / name, header("a") + bytes(1024)
    assert_refused(path, with_dictionary(data, 38), "[Mm]emory usage limit")
    path.write_bytes(with_dictionary(data, 28) + bytes(4))  # as from xz -9, and padded
    extract_archive(path)
    assert (tmp_path / "a").is_file()


def test_gzipped_idx_has_the_same_limit(tmp_path):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(struct.pack(">2I", 0x801, 65 * MIB)) + zeros("gz", 65))
    with pytest.raises(RuntimeError, match="a.gz.*expand more than 100 times"):
        plait._C._read_idx(str(path))


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:1030] + b"x" + data[1031:],
        lambda data: data[:1024] + bytes(1024) + data[2048:],
        lambda data: data[:1100],
        lambda data: data[:1024],
    ],
    ids=["changed", "zeroed", "cut within", "cut before"],
)
def test_a_tar_with_a_damaged_header_is_not_unpacked_in_part(damage, tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w") as tar:
        for name in "abc":
            member = tarfile.TarInfo(name)
            member.size = 1
            tar.addfile(member, io.BytesIO(b"1"))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(RuntimeError, match="a.tar: it is damaged or cut short at byte 1024"):
        extract_archive(path, remove_finished=True)
    assert list(tmp_path.iterdir()) == [path]
