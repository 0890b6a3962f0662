"""The IDX files that MNIST comes in."""

import gzip
import struct

import numpy as np
import pytest

import plait


def idx_header(code, *shape):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(2, 300), (), (0, 70000)])
@pytest.mark.parametrize(
    ("code", "dtype"), [(8, "u1"), (9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")]
)
def test_idx_files_are_read(code, dtype, shape, compress, tmp_path):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    path = tmp_path / "array"
    path.write_bytes(compress(idx_header(code, *shape) + array.astype(">" + dtype).tobytes()))
    np.testing.assert_array_equal(plait._C._read_idx(str(path)).numpy(), array, strict=True)


GOOD = idx_header(8, 200) + bytes(range(200))
ZIPPED = gzip.compress(GOOD)
BAD_FILES = {
    "empty": (b"", "truncated"),
    "text": (b"<html></html>", "not an IDX file"),
    "short header": (GOOD[:6], "truncated"),
    "short data": (GOOD[:-1], "truncated"),
    "long data": (GOOD + b"x", "more data"),
    "huge": (gzip.compress(idx_header(8, 60000, 28, 2800)), "too short"),
    "overflowing": (idx_header(14, *[2**31] * 4), "too short"),
    "overflowing and empty": (idx_header(8, 0, *[2**31] * 4), "too short"),
    "deep": (idx_header(8, *[1] * 200) + b"x", "200 dimensions"),
    "cut stream": (ZIPPED[:100], "truncated"),
    "cut trailer": (ZIPPED[:-3], "truncated"),
    "wrong checksum": (ZIPPED[:-8] + bytes(4) + ZIPPED[-4:], "corrupt"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_bad_idx_files_are_refused_by_name(fault, tmp_path):
    content, message = BAD_FILES[fault]
    (tmp_path / "labels.gz").write_bytes(content)
    with pytest.raises(RuntimeError, match=f"labels.gz.*{message}"):
        plait._C._read_idx(str(tmp_path / "labels.gz"))


def test_unreadable_idx_paths_are_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        plait._C._read_idx(str(tmp_path / "absent"))
    with pytest.raises(IsADirectoryError):
        plait._C._read_idx(str(tmp_path))
