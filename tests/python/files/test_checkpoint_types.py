"""What real checkpoints hold beside tensors, in plait's format and in PyTorch's."""

import argparse
import collections
import enum
import io
import json
import pathlib
import pickle
import random
import types

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

import plait
from plait import nn

VERSION_2 = pathlib.Path(__file__).parents[2] / "data" / "version2.safetensors"


def dumps(obj, save=plait.save, **options):
    save(obj, file := io.BytesIO(), **options)
    return file.getvalue()


def loads(data, **options):
    return plait.load(io.BytesIO(data), **options)


@pytest.fixture(params=["plait", 2, 4, 5])
def again(request):
    """Saves with plait, or with PyTorch in that protocol of pickle, and loads with plait."""
    if request.param == "plait":
        return lambda obj, **options: loads(dumps(obj), **options)
    return lambda obj, **options: loads(
        dumps(obj, torch.save, pickle_protocol=request.param), **options
    )


def plain_values():
    return [
        argparse.Namespace(lr=0.1, root=pathlib.Path("/data/é"), sizes=[1, 2], _hidden=None),
        types.SimpleNamespace(inner=types.SimpleNamespace(), items=3),
        [pathlib.PurePosixPath("a/b"), pathlib.PureWindowsPath("c:/d"), pathlib.Path()],
        [set(), {1, 2}, frozenset([(1, "a")]), {frozenset([3])}],
        {0.5: 0, (1, "a"): 1, True: 2, None: 3, b"k": 4, 2**63: 5, np.int64(7): 6, "s": 7},
        collections.Counter([30, 80, 80]),
        collections.OrderedDict([(1.5, 2)]),
        [collections.defaultdict(kind, a=kind()) for kind in (list, int, set, str)],
        collections.deque([1, 2], maxlen=5),
        [range(1, 10**18, 3), slice(None, 4), 1 - 2j, 2**63, -(2**200), bytearray(b"ab")],
    ]


def test_pythons_own_types(again):
    assert repr(again(plain_values())) == repr(plain_values())


CODES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 g c8 c16 >f4 >i2 U3 S2 M8[D] m8[5ms] O"


@pytest.mark.parametrize("code", CODES.split())
def test_numpy_arrays_and_scalars(again, code):
    base = np.arange(24).reshape(2, 3, 4).astype(code)
    frozen = base.copy()
    frozen.flags.writeable = False
    arrays = [base, base.T, base[::-1, ::2], base.transpose(1, 0, 2), base[:0], frozen]
    arrays.append(base[1, 1, 1, ...])
    # An array has no device, so map_location leaves it alone.
    loaded, scalar, dtype = again((arrays, base[1, 2, 3], base.dtype), map_location="meta")
    for ours, theirs in zip(loaded, arrays, strict=True):
        assert type(ours) is np.ndarray
        assert ours.flags.writeable
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert (type(scalar), scalar, dtype) == (type(base[1, 2, 3]), base[1, 2, 3], base.dtype)


def test_awkward_numpy_values(again):
    values = [np.uint64(2**64 - 1), np.float32("nan"), np.str_(""), np.datetime64("NaT")]
    values += [np.array([[1], "a", None], object), [pathlib.Path("a" * 99, "b" * 99, "c")] * 3]
    assert repr(again(values)) == repr(values)
    array = np.ones(3)
    first, second = again([array, array])
    assert first is second


@pytest.mark.parametrize("kind", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_generators_go_on_where_they_were(again, kind):
    bits = getattr(np.random, kind)
    modern, legacy = np.random.Generator(bits([1, 2**100])), np.random.RandomState(bits(2))
    modern.integers(9, size=3, dtype=np.uint32), modern.spawn(2), legacy.randn()
    ours, our_legacy, state = again([modern, legacy, modern.bit_generator.state])
    resumed = bits()
    resumed.state = state
    expected = modern.random(700).tolist()
    assert (
        ours.random(700).tolist() == np.random.Generator(resumed).random(700).tolist() == expected
    )
    assert ours.spawn(1)[0].random() == modern.spawn(1)[0].random()
    assert our_legacy.randn(3).tolist() == legacy.randn(3).tolist()


def test_global_generator_states(again):
    python, numpy = random.Random(1), np.random.RandomState(1)
    python.gauss(), numpy.randn()
    copy, python_state, numpy_state = again([python, python.getstate(), numpy.get_state()])
    assert python_state == copy.getstate() == python.getstate()
    expected = numpy.randn(3).tolist()
    numpy.set_state(numpy_state)
    assert numpy.randn(3).tolist() == expected


def test_a_generator_that_would_read_outside_its_state_is_refused(again):
    generator = np.random.RandomState(0)
    generator.set_state(("MT19937", np.ones(624, np.uint32), 10**9))
    with pytest.raises(RuntimeError, match="BytesIO.*position"):
        again(generator)


def test_pytorchs_version_is_a_string(again):
    assert again(torch.__version__) == str(torch.__version__)


def test_a_scheduler_resumes():
    def make():
        optimizer = plait.optim.SGD([nn.Parameter(plait.ones(1))], 1.0)
        return plait.optim.lr_scheduler.MultiStepLR(optimizer, [1, 1, 3])

    saved, resumed = make(), make()
    resumed.load_state_dict(loads(dumps(saved.state_dict())))
    assert repr(resumed.state_dict()) == repr(saved.state_dict())


def test_code_within_data_is_refused(tmp_path):
    class Payload:
        def __reduce__(self):
            return pathlib.Path.mkdir, (tmp_path / "ran",)

    holders = [np.array([Payload()]), argparse.Namespace(a=Payload()), {Payload()}]
    for value in (*holders, argparse.Namespace(kind=float), [set], np.zeros(1, "i4,i4")):
        with pytest.raises(RuntimeError, match="refusing"):
            loads(dumps(value, torch.save))
        with pytest.raises(TypeError, match="obj"):
            dumps(value)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])
def test_wide_unsigned_tensors_from_pytorch(name, zipped):
    values = np.array([[0, 1, 2], [3, 4, np.iinfo(name).max]], name)
    x = torch.from_numpy(values)
    whole, column = loads(dumps([x, x[:, 2]], torch.save, _use_new_zipfile_serialization=zipped))
    np.testing.assert_array_equal(whole.numpy(), values, strict=True)
    np.testing.assert_array_equal(column.numpy(), values[:, 2], strict=True)
    assert np.shares_memory(whole.numpy(), column.numpy())


class Level(enum.IntEnum):
    LOW = 1


class Notes(dict):
    pass


def test_subclasses_lose_nothing():
    pair = collections.namedtuple("Pair", "x y")(1, 2)
    weight = nn.Parameter(plait.ones(2), requires_grad=False)
    weight.decays = False
    buffer = nn.Buffer(plait.ones(1), persistent=False)
    ours, first, second, our_buffer, notes = loads(
        dumps([pair, weight, weight, buffer, Notes(a=1)])
    )
    assert repr(ours) == repr(pickle.loads(pickle.dumps(ours))) == "Pair(x=1, y=2)"
    assert first is second
    assert (type(first), first.requires_grad, first.decays) == (nn.Parameter, False, False)
    assert (type(our_buffer), our_buffer.persistent, notes) == (nn.Buffer, False, {"a": 1})

    notes = Notes()
    notes.author = "me"
    assert loads(dumps([Level.LOW])) == [Level.LOW]
    member = enum.Enum("Colour", "RED").RED
    for value, match in ((notes, "author"), (member, "its value"), (np.ma.ones(2), "parts")):
        with pytest.raises(TypeError, match=rf"obj\[0\].*{match}"):
            dumps([value])


def tied_model():
    model = nn.Sequential(nn.Embedding(100, 64), nn.BatchNorm1d(64), nn.Linear(64, 100, bias=False))
    model[2].weight = model[0].weight
    return model


@pytest.mark.parametrize("location", [None, "cpu", lambda x, _: x.clone()])
def test_tied_weights_stay_tied(location):
    state = tied_model().state_dict()
    data = dumps({"model": state})
    assert len(data) < 1.5 * state["0.weight"].numel() * 4
    for loaded in (loads(data, map_location=location)["model"], loads(dumps(state))):
        assert loaded["0.weight"].data_ptr() == loaded["2.weight"].data_ptr()
        assert plait.equal(loaded["2.weight"], state["0.weight"])
        assert loaded._metadata == state._metadata
        with plait.device("meta"):
            model = tied_model()
        model.load_state_dict(loaded, assign=True)
        assert model[0].weight is model[2].weight
    assert safetensors.torch.load(dumps(state)).keys() == state.keys()


def test_a_module_finds_the_version_that_saved_it():
    versions = []

    class Versioned(nn.Module):
        _version = 7

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            versions.append(metadata["version"])

    model = nn.Sequential(Versioned())
    model.load_state_dict(loads(dumps(model.state_dict())))
    assert versions == [7]


VIEWS = (
    "x x.detach() x.t() x[1] x[1:3] x[2:] x[:,0] x[:,1] x[::2,1:] x[0,0] x[:1].expand(3,5) x[:0]"
)


@given(st.lists(st.sampled_from(VIEWS.split()), min_size=2, max_size=4), st.booleans())
def test_views_share_the_elements_that_they_did(sources, is_flat):
    x = plait.arange(1.0, 21).view(4, 5)
    views = {str(i): eval(source, {"x": x}) for i, source in enumerate(sources)}
    data = dumps(views if is_flat else [views])
    loaded = loads(data) if is_flat else loads(data)[0]
    for name, theirs in safetensors.torch.load(data).items():
        assert name not in views or theirs.tolist() == views[name].tolist()
        # Nothing that was not saved gets into the file.
        saved = {0, *(n for view in views.values() for n in view.flatten().tolist())}
        assert set(theirs.flatten().tolist()) <= saved
    for name, source in zip(views, sources, strict=True):
        for group in (views, loaded) if "expand" not in source else ():
            group[name].add_(100)
        assert [y.tolist() for y in loaded.values()] == [y.tolist() for y in views.values()]


def header_of(data):
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])


def test_a_file_has_the_lowest_version_that_can_hold_it():
    x = plait.ones(2, 2)
    for obj, version in (([x, x], "1"), ([x[0], x[1]], "1"), ([x, x[0]], "2"), ({1}, "2")):
        assert header_of(dumps(obj))["__metadata__"]["plait.version"] == version


def stored_run():
    weight = plait.arange(6.0).view(2, 3)
    state = collections.OrderedDict(a=weight, b=weight.detach(), row=weight[1])
    state._metadata = {"": {"version": 2}}
    arrays = [np.arange(3), np.float32(0.5), np.array(["ab"]), np.random.PCG64(1).state]
    return {"model": state, "values": plain_values(), "numpy": arrays}


def test_version_2_stays_readable():
    loaded = plait.load(VERSION_2)
    assert repr(loaded) == repr(stored_run())
    assert loaded["model"]._metadata == {"": {"version": 2}}
    assert loaded["model"]["row"].data_ptr() == loaded["model"]["b"][1].data_ptr()


def checksum(data):
    metadata = header_of(dumps(np.frombuffer(data, np.uint8)))["__metadata__"]
    return json.loads(metadata["plait.checksums"])["tensor"].encode()


def with_structure(structure):
    """A file with that structure and the tensor "x", of four float32."""
    data = dumps({"x": plait.ones(4)})
    header = header_of(data)
    header["__metadata__"] |= {"plait.structure": structure, "plait.header_checksum": "0" * 16}
    text = json.dumps(header, separators=(",", ":")).encode()
    text = text.replace(b"0" * 16, checksum(text))
    return len(text).to_bytes(8, "little") + text + data[-16:]


@pytest.mark.parametrize(
    ("structure", "match"),
    [
        ('{"tensor":"x","view":[0,[5],[1],0]}', "does not lie within"),
        ('{"tensor":"x","view":[0,[2],[-1],1]}', "does not lie within"),
        ('{"tensor":"x","view":[0,[2],[],0]}', "does not lie within"),
        ('{"tensor":"x","view":[0,[],[],4]}', "does not lie within"),
        ('{"type":"os.system","value":"true"}', "unknown type"),
        ('{"type":"set","value":[[]]}', "malformed set"),
        ('{"type":"bytearray","value":10000000000}', "malformed bytearray"),
        ('{"type":"set","value":{"type":"range","value":{"tuple":[9]}}}', "format"),
        ('{"type":"Parameter","value":{"tensor":"x"},"details":{"dict":[["add",1]]}}', "'add'"),
        (
            '{"type":"numpy.ndarray","value":{"tensor":"x"},"details":["O",{"tuple":[2]}]}',
            "malformed numpy",
        ),
    ],
)
def test_forged_structures_are_refused(structure, match):
    with pytest.raises(RuntimeError, match=f"BytesIO.*{match}"):
        loads(with_structure(structure))


@pytest.mark.filterwarnings("ignore:invalid escape")
def test_damage_within_these_types_is_an_error_that_names_the_file():
    values = [plain_values(), np.arange(2.0), np.array(["a"]), np.random.default_rng(0)]
    data, rng = dumps(values, torch.save, _use_new_zipfile_serialization=False), random.Random(0)
    refused = 0
    for _ in range(500):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice(data)
        try:
            loads(damaged)
        except RuntimeError as error:
            refused += "BytesIO" in str(error) or pytest.fail(str(error))
    assert refused > 250
