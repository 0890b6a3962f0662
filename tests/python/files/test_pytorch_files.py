"""`plait.load` on what `torch.save` writes, and on damaged and hostile files."""

import collections
import io
import os
import pickle
import random
import tracemalloc
import zipfile

import pytest
import torch

import plait
from oracle import ALL_DTYPES, assert_same

both_formats = pytest.mark.parametrize("zipped", [True, False])


def saved(value, zipped=True, **options):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=zipped, **options)
    return file.getvalue()


def load(data, *args):
    return plait.load(io.BytesIO(data), *args)


def repacked(data, edit, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name.partition("/")[2], old.read(name)))
    return file.getvalue()


def with_pickle(edit):
    return repacked(
        saved(torch.ones(7)), lambda name, data: edit(data) if name == "data.pkl" else data
    )


@both_formats
@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_and_plain_values(tmp_path, zipped, protocol):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tagged = torch.ones(1)
    tagged.tag = "x"
    tensors = [base.to(getattr(torch, dtype)) for dtype in ALL_DTYPES]
    tensors += [base, base.permute(2, 0, 1)[1::2], base[1, 1, 1], base[:, :1].expand(2, 5, 4)]
    tensors += [torch.zeros(0, 3), torch.zeros(0, dtype=torch.int8), tagged]
    tensors += [torch.nn.Parameter(torch.ones(2)), torch.ones(2, requires_grad=True)]
    plain = {
        (1, "a"): [None, True, 2**70, -1.5, "é", b"\xff", b"", {3}],
        4: collections.Counter([1]),
    }
    kinds = [torch.bfloat16, torch.Size([2]), torch.device("cuda", 1), torch.ones(2, device="meta")]
    path = tmp_path / "all.pt"
    path.write_bytes(saved((tensors, plain, kinds), zipped, pickle_protocol=protocol))

    ours, our_plain, our_kinds = plait.load(path)
    assert_same(ours, tensors)
    assert [(x.stride(), x.requires_grad) for x in ours] == [
        (x.stride(), x.requires_grad) for x in tensors
    ]
    assert isinstance(ours[-2], plait.nn.Parameter)
    assert ours[-3].tag == "x"
    assert our_plain == plain
    assert our_kinds[:3] == [plait.bfloat16, plait.Size([2]), plait.device("cuda:1")]
    assert our_kinds[3].is_meta
    ours[len(ALL_DTYPES)].zero_()
    assert not ours[len(ALL_DTYPES) + 1].any()


@both_formats
def test_training_resumes_from_pytorchs_state(zipped):
    def make(fw):
        model = fw.nn.Sequential(fw.nn.Linear(2, 3, bias=False), fw.nn.BatchNorm1d(3))
        return model, fw.optim.Adam(model.parameters())

    def step(fw, model, optimizer):
        optimizer.zero_grad()
        model(fw.arange(8.0).reshape(4, 2).sin()).exp().sum().backward()
        optimizer.step()
        return list(model.state_dict().values())

    torch.manual_seed(0)
    theirs, ours = make(torch), make(plait)
    step(torch, *theirs)
    for part, state in zip(
        ours, load(saved([x.state_dict() for x in theirs], zipped)), strict=True
    ):
        part.load_state_dict(state)
    assert_same(step(plait, *ours), step(torch, *theirs))


def test_tensors_from_cuda_need_a_map_location():
    data = with_pickle(lambda data: data.replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))
    for location in ("cpu", plait.device("cpu"), {"cuda:0": "cpu"}, lambda storage, _: storage):
        assert load(data, location).tolist() == [1] * 7
    assert load(data, "meta").is_meta
    for location in (None, {"cuda:1": "cpu"}):
        with pytest.raises(RuntimeError, match="'cuda:0'.*map_location"):
            load(data, location)


def test_repacked_archives_and_those_without_checksums():
    data = repacked(saved(torch.arange(9)), lambda name, data: data, zipfile.ZIP_DEFLATED)
    assert load(data).tolist() == list(range(9))
    torch.serialization.set_crc32_options(False)
    try:
        assert load(saved(torch.arange(9))).tolist() == list(range(9))
    finally:
        torch.serialization.set_crc32_options(True)


@both_formats
def test_code_is_refused_by_name(tmp_path, zipped):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    path = tmp_path / "code.pt"
    for value, name in (
        (Payload(), "mkdir"),
        (torch.nn.ReLU(), "activation.ReLU"),
        (torch.ones(1).to(torch.float8_e8m0fnu), "float8_e8m0fnu"),
    ):
        path.write_bytes(saved({"a": value}, zipped))
        with pytest.raises(RuntimeError, match=f"code.pt.*{name}"):
            plait.load(path, weights_only=False)
    assert not (tmp_path / "ran").exists()


LIST = pickle.dumps([(i, i) for i in range(1000)], 2)[:-1]
HOSTILE = {
    "size": lambda data: data.replace(b"K\x07\x85", b"K\x08\x85"),
    "stride": lambda data: data.replace(b"K\x01\x85", b"K\x02\x85"),
    "negative stride": lambda data: data.replace(b"K\x01\x85", b"J\xff\xff\xff\xff\x85"),
    "offset": lambda data: data.replace(b"QK\x00", b"QK\x01"),
    "storage": lambda data: data.replace(b"K\x07t", b"J\xff\xff\xff\x7ft"),
    "memo": lambda _: b"\x80\x02Nr\xff\xff\xff\x7f0.",
    "length": lambda _: b"\x80\x04\x8e\xff\xff\xff\xff\x0f\0\0\0.",
    "deep key": lambda _: b"\x80\x02})" + b"\x85" * 20_000 + b"Ns.",
    "repeats": lambda _: LIST + b"\x85q\0ccollections\nOrderedDict\nq\1" + b"h\1h\0R" * 3000 + b".",
    "bytearray": lambda _: b"\x80\x02c__builtin__\nbytearray\nJ\xff\xff\xff\x7f\x85R.",
    "method": lambda _: b"\x80\x02ccollections\nOrderedDict\n)R}X\x05\0\0\0itemsNsb.",
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_hostile_pickles_fail_in_little_memory(kind):
    data = with_pickle(HOSTILE[kind])
    plait.cpu.reset_peak_memory_stats()
    before = plait.cpu.memory_stats()["allocated_bytes"]
    tracemalloc.start()
    try:
        with pytest.raises(RuntimeError, match="BytesIO"):
            load(data)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert plait.cpu.memory_stats()["peak_allocated_bytes"] - before < 1e6


def test_a_compression_bomb_is_refused():
    data = repacked(saved(torch.zeros(1 << 20)), lambda name, data: data, zipfile.ZIP_DEFLATED)
    with pytest.raises(RuntimeError, match="would expand"):
        load(data)


@both_formats
def test_damage_is_an_error_that_names_the_file(zipped):
    data = saved({"a": torch.arange(6.0).reshape(2, 3), "b": [1, torch.ones(2).bool()]}, zipped)
    for length in range(0, len(data), 7):
        with pytest.raises(RuntimeError, match="BytesIO"):
            load(data[:length])
    generator = random.Random(0)
    for _ in range(600):
        damaged = bytearray(data)
        damaged[generator.randrange(len(data))] = generator.randrange(256)
        try:
            result = load(damaged)
        except RuntimeError as error:
            assert "BytesIO" in str(error)
        else:
            # Only the zip format has checksums.
            assert not zipped or result["a"].tolist() == [[0, 1, 2], [3, 4, 5]]
