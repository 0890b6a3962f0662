import collections
import gzip
import io
import json
import math
import os
import resource
import stat
import struct
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, assert_same, packed, random_array

VERSION_1 = Path(__file__).parents[2] / "data" / "version1.safetensors"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


def dumps(obj):
    stream = io.BytesIO()
    plait.save(obj, stream)
    return stream.getvalue()


def loads(data, **options):
    return plait.load(io.BytesIO(data), **options)


def assert_identical(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, plait.Tensor):
        for field in ("shape", "dtype", "requires_grad"):
            assert getattr(actual, field) == getattr(expected, field)
        assert actual.tolist() == expected.tolist()
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for a, b in zip(actual, expected, strict=True):
            assert_identical(a, b)
    else:
        assert repr(actual) == repr(expected)


def everything():
    return {
        "model": collections.OrderedDict(
            weight=plait.tensor([[1.5, -2.0], [0.25, 4.0]], requires_grad=True),
            steps=plait.tensor(7),
            mask=plait.tensor([True, False, True]),
            half=plait.tensor([0.5, 3.0], dtype=plait.bfloat16),
        ),
        "optimizer": {"state": {0: {"average": plait.zeros(0, 3)}}, "betas": (0.9, 0.999)},
        "numbers": [None, True, -(2**63), 1.0, -0.0, math.inf, -math.inf, math.nan],
        "text": ["größe", b"\x00\xff"],
        "types": [plait.float16, plait.device("cpu"), plait.Size([2, 3])],
    }


def raw_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def test_every_kind_of_value_round_trips(path):
    plait.save(everything(), path)
    assert_identical(plait.load(path), everything())


def test_version_1_stays_readable():
    assert_identical(plait.load(VERSION_1), everything())


AWKWARD_KEYS = ["", "a", "a.a", "a#1", "0", "__metadata__", "tensor", 'x"plait.header_checksum":"']
keys = st.sampled_from(AWKWARD_KEYS) | st.text() | st.integers(-2, 2)
leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    st.text() | st.text('\\"[]{}'),
    st.binary(),
    st.lists(st.integers(0, 99), max_size=3).map(plait.tensor),
)
structures = st.recursive(
    leaves,
    lambda items: st.one_of(
        st.lists(items),
        st.lists(items).map(tuple),
        st.dictionaries(keys, items),
        st.dictionaries(keys, items, dict_class=collections.OrderedDict),
    ),
    max_leaves=12,
)


@given(structures)
def test_any_structure_round_trips_and_is_safetensors(obj):
    data = dumps(obj)
    assert_identical(loads(data), obj)
    safetensors.deserialize(data)


def test_colliding_names_stay_apart():
    t = [plait.tensor(i) for i in range(6)]
    obj = {"a": {"b": t[0]}, "a.b#2": t[1], "a.b": t[2], 1: t[3], "1": t[4], "__metadata__": t[5]}
    assert_identical(loads(dumps(obj)), obj)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_state_dicts_go_to_and_from_safetensors(path, dtype):
    def state(fw):
        x = fw.from_numpy(random_array((2, 3, 4, 5), dtype)).to(getattr(fw, dtype))
        return {
            "odd": fw.ones(3, dtype=fw.uint8),
            "layer.dense": x,
            "layer.packed": packed(x) if fw is plait else x,
            "strided": x.narrow(3, 1, 2).transpose(0, 2),
            "expanded": x.select(0, 1).expand(2, 3, 4, 5),
            "scalar": x.flatten().select(0, 5),
            "empty": x.narrow(1, 0, 0),
        }

    theirs = {key: value.contiguous().clone() for key, value in state(torch).items()}
    plait.save(state(plait), path)
    opened = safetensors.torch.load_file(path)
    assert opened.keys() == theirs.keys()
    assert all(torch.equal(opened[key], value) for key, value in theirs.items())

    safetensors.torch.save_file(theirs, path, metadata={"format": "pt"})
    loaded = plait.load(path)
    assert loaded.keys() == theirs.keys()
    assert_same([loaded[key] for key in theirs], list(theirs.values()), tolerance=1e-30)


def test_a_repeated_tensor_comes_back_as_one(path):
    x = plait.ones(3, requires_grad=True)
    plait.save({"a": x, "b": x, "nested": [x]}, path)
    for location in (None, "meta"):
        loaded = plait.load(path, location)
        assert loaded["a"] is loaded["b"] is loaded["nested"][0]
    assert safetensors.torch.load_file(path).keys() == {"a", "b"}


def test_bools_in_borrowed_memory_are_saved_as_0_and_1():
    mask = plait.from_numpy(np.array([0, 255, 2], np.uint8).view(bool))
    assert loads(dumps(mask)).tolist() == [False, True, True]


def test_map_location():
    data = dumps(plait.ones(2, requires_grad=True))
    for location in ("meta", plait.device("meta"), {"cpu": "meta"}, lambda x, _: x.to("meta")):
        x = loads(data, map_location=location)
        assert (x.device.type, x.requires_grad, x.is_leaf) == ("meta", True, True)
    for location in ("cpu", {"cuda:0": "cpu"}, lambda x, _: x, lambda x, _: None):
        assert loads(data, map_location=location, weights_only=True).tolist() == [1, 1]
    with pytest.raises(TypeError, match="map_location"):
        loads(data, map_location=3)


class Trickle(io.RawIOBase):
    """Moves a few bytes a call, and cannot seek."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data[:7]
        return min(len(data), 7)

    def readinto(self, buffer):
        piece, self.data = self.data[:7], self.data[7:]
        buffer[: len(piece)] = piece
        return len(piece)


def test_file_objects(path):
    trickle = Trickle()
    plait.save(everything(), trickle)
    assert_identical(plait.load(trickle), everything())

    large = plait.arange(1_200_000).int()
    with gzip.open(path, "wb", compresslevel=0) as file:
        file.write(b"prefix")
        plait.save(large, file)
    with gzip.open(path) as file:
        file.read(6)
        np.testing.assert_array_equal(plait.load(file).numpy(), large.numpy())

    for wrong in (io.StringIO(), 3):
        with pytest.raises(TypeError, match="binary file"):
            plait.save(1, wrong)
        with pytest.raises(TypeError, match="binary file"):
            plait.load(wrong)


def nested(depth):
    obj = plait.Size([1])
    for _ in range(depth):
        obj = collections.OrderedDict(inner=obj)
    return obj


def containing_itself():
    obj = []
    obj.append(obj)
    return obj


class HasState:
    def state_dict(self):
        return {}


@pytest.mark.parametrize(
    ("make", "error", "match"),
    [
        (lambda: {"runs": [1, object()]}, TypeError, r'obj\["runs"\]\[1\] is object'),
        (lambda: {"model": HasState()}, TypeError, "state_dict"),
        (lambda: {"a": {object(): 0}}, TypeError, r'obj\["a"\].* is object'),
        (lambda: ["\ud800"], ValueError, "surrogate"),
        (lambda: {"w": plait.ones(1, device="meta")}, RuntimeError, '"w" is on the meta'),
        (lambda: nested(101), ValueError, "100 deep"),
        (containing_itself, ValueError, "contains itself"),
        (lambda: [["x" * 100_000] * 1000] * 10**6, ValueError, "bulk data"),
    ],
)
def test_a_refused_object_leaves_the_old_file(path, make, error, match):
    plait.save("old", path)
    with pytest.raises(error, match=match):
        plait.save(make(), path)
    assert plait.load(path) == "old"
    assert os.listdir(path.parent) == [path.name]


def test_the_deepest_nesting_round_trips():
    assert loads(dumps(nested(100))) == nested(100)


def test_a_failed_write_leaves_the_old_file(path):
    plait.save("old", path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            plait.save(plait.ones(10_000), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.filename == str(path)
    assert plait.load(path) == "old"
    assert os.listdir(path.parent) == [path.name]


def test_a_tensor_that_changes_meanwhile_is_an_error():
    x = plait.zeros(4)

    class Meddler:
        def write(self, data):
            x.add_(1)

    with pytest.raises(RuntimeError, match="changed while"):
        plait.save(x, Meddler())


def test_links_and_permissions_are_kept(path):
    link = path.with_name("latest")
    link.symlink_to(path.name)
    plait.save(1, link)
    path.chmod(0o640)
    plait.save(2, link)
    assert link.is_symlink()
    assert plait.load(path) == 2
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_pipe_is_written_not_replaced(path):
    os.mkfifo(path)
    received = []
    reader = threading.Thread(target=lambda: received.append(path.read_bytes()), daemon=True)
    reader.start()
    plait.save([1], path)
    reader.join()
    assert loads(received[0]) == [1]
    with pytest.raises(RuntimeError, match="not a regular file"):
        plait.load(path)


def test_path_errors(tmp_path):
    for call in (plait.load, lambda path: plait.save(1, path)):
        with pytest.raises(FileNotFoundError, match="missing"):
            call(tmp_path / "missing" / "file")
        with pytest.raises(IsADirectoryError):
            call(tmp_path)
        with pytest.raises(ValueError, match="null"):
            call(f"{tmp_path}/a\0b")


def test_a_path_that_is_not_utf_8(tmp_path):
    path = os.fsencode(tmp_path) + b"/caf\xe9"
    with pytest.raises(FileNotFoundError):
        plait.load(path)
    plait.save(1, path)
    assert plait.load(os.fsdecode(path)) == 1
    os.truncate(path, 9)
    with pytest.raises(RuntimeError, match="caf"):
        plait.load(path)


def test_every_flipped_bit_is_found():
    data = dumps({"w": plait.tensor([1.0, 2.0]), "n": 5})
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(RuntimeError, match='cannot read "BytesIO"'):
            loads(damaged)


def test_every_other_length_is_found(path):
    data = dumps({"w": plait.tensor([1.0, 2.0]), "n": 5})
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(RuntimeError, match=f"{path.name}.*truncated"):
            plait.load(path)
    with pytest.raises(RuntimeError, match="corrupt"):
        loads(data + b"\0")


@pytest.mark.parametrize(
    ("data", "match"),
    [
        (b"\xff" * 64, "not a safetensors file"),
        (raw_file(b"[" * 10**6), "nested too deeply"),
        (raw_file(b'{"\xff": 1}'), "format"),
        (raw_file([]), "format"),
        (raw_file(None), "format"),
        (raw_file({"__metadata__": 1}), "format"),
        (raw_file({"__metadata__": {"plait.version": "3"}}), 'version "3".*newer'),
        (raw_file({"x": entry("F32", [2**40], 0, 2**42)}), "truncated"),
        (raw_file({"x": entry("F32", [2**32, 2**32], 0, 0)}), '"x"'),
        (raw_file({"x": entry("F32", [-1, -1], 0, 4)}, bytes(4)), '"x"'),
        (raw_file({"x": entry("U8", [1] * 65, 0, 1)}, bytes(1)), '"x"'),
        (raw_file({"x": entry("U8", [1.0], 0, 1)}, bytes(1)), "format"),
        (raw_file({"x": entry("U8", 1, 0, 1)}, bytes(1)), "format"),
        (raw_file({"x": entry("U8", [1], 2**64 - 1, 0)}, bytes(1)), "format"),
        (raw_file({"x": entry("F32", [2], 0, 4)}, bytes(4)), "has 4 bytes"),
        (raw_file({"x": entry("U8", [1], 1, 2)}, bytes(2)), "starts at byte 1"),
        (raw_file({k: entry("U8", [2], 0, 2) for k in "xy"}, bytes(2)), "starts at byte 0"),
        (raw_file({"x": entry("BOOL", [1], 0, 1)}, b"\2"), "bools"),
        (raw_file({"x": entry("F8_E8M0", [8], 0, 8)}, bytes(8)), 'no dtype "F8_E8M0"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsound_files_are_refused(path, data, match):
    path.write_bytes(data)
    with pytest.raises(RuntimeError, match=f"{path.name}.*{match}"):
        plait.load(path)


def test_a_pytorch_file_is_recognised(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "")
    with pytest.raises(RuntimeError, match="not one that torch.save wrote"):
        plait.load(path)


def test_drawn_seeds_can_be_saved(tmp_path):
    generator = plait.Generator()
    seeds = [generator.seed() for _ in range(64)]
    plait.save(seeds, tmp_path / "seeds")
    assert plait.load(tmp_path / "seeds") == seeds
