"""A small file that asks for too much is refused with little memory and processor time."""

import gzip
import io
import json
import struct
import zipfile
import zlib

import pytest
import torch

from snippets import memory_cap, run_script

HUGE = 2**34


def safetensors(header):
    return len(header).to_bytes(8, "little") + header


def torch_file(change):
    """A `.pt` file whose members have gone through `change(name, data)`."""
    sound, changed = io.BytesIO(), io.BytesIO()
    torch.save(torch.zeros(77), sound)
    with zipfile.ZipFile(sound) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return changed.getvalue()


def with_pickle(data):
    return torch_file(lambda name, old: data if name.endswith("data.pkl") else old)


def png(side):
    def chunk(data):
        return (len(data) - 4).to_bytes(4) + data + zlib.crc32(data).to_bytes(4)

    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, b"IDAT", b"IEND"]))


def jpeg(side):
    frame = b"\xff\xc0" + struct.pack(">HBHH4B", 11, 8, side, side, 1, 1, 0x11, 0)
    return b"\xff\xd8" + frame + b"\xff\xda" + struct.pack(">H6B", 8, 1, 1, 0, 0, 63, 0)


HUGE_TENSOR = {"x": {"dtype": "U8", "shape": [HUGE], "data_offsets": [0, HUGE]}}
HUGE_IDX = struct.pack(">4I", 0x803, 2**14, 2**10, 2**10)
HUGE_BYTES = b"\x80\x04\x8e" + HUGE.to_bytes(8, "little")
HUGE_MEMO = b"\x80\x02Nr\xff\xff\xff\x7f"
LOAD, GRAPH, IDX = "plait.load(path)", "plait.Graph.load(path)", "plait._C._read_idx(path)"
CIFAR, IMAGE = "cifar._read_pickle(pathlib.Path(path), 'labels')", "io.read_image(path)"
UNPACK = "utils.extract_archive(pathlib.Path(path).rename(path + '.tar'))"
CASES = {
    "long header": (LOAD, lambda: HUGE.to_bytes(8, "little") + b"{}"),
    "deep header": (LOAD, lambda: safetensors(b'{"x":' + b"[" * 10**7)),
    "huge tensor": (LOAD, lambda: safetensors(json.dumps(HUGE_TENSOR).encode())),
    "deep graph": (GRAPH, lambda: safetensors(b'{"x":' * 10**6)),
    "huge weight": (GRAPH, lambda: safetensors(json.dumps(HUGE_TENSOR).encode())),
    "huge bytes": (LOAD, lambda: with_pickle(HUGE_BYTES)),
    "huge memo": (LOAD, lambda: with_pickle(HUGE_MEMO)),
    "zip bomb": (LOAD, lambda: with_pickle(bytes(2**28))),
    "huge idx": (IDX, lambda: HUGE_IDX),
    "huge gzipped idx": (IDX, lambda: gzip.compress(HUGE_IDX)),
    "huge cifar bytes": (CIFAR, lambda: HUGE_BYTES),
    "huge cifar memo": (CIFAR, lambda: HUGE_MEMO),
    "huge dictionary": (UNPACK, lambda: b"\0" + b"\xff" * 16 + b"\2"),
    "huge png": (IMAGE, lambda: png(10**5)),
    "huge jpeg": (IMAGE, lambda: jpeg(60_000)),
}


@pytest.mark.uninstrumented
@pytest.mark.parametrize("case", CASES)
def test_refusal_is_cheap(case, tmp_path):
    call, make = CASES[case]
    path = tmp_path / "suspect"
    path.write_bytes(make())
    message = run_script(f"""
        import pathlib, resource, plait
        from plait.vision import io
        from plait.vision.datasets import cifar, utils
        path = {str(path)!r}
        {memory_cap(2**27)}
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        try:
            {call}
        except (RuntimeError, OSError, ValueError) as error:
            print(repr(error), repr(error.__cause__))
    """)
    assert "suspect" in message and "MemoryError" not in message and "bad_alloc" not in message
