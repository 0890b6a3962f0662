"""`pickle`, `copy.copy` and `copy.deepcopy` of tensors."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import plait
from oracle import ALL_DTYPES, assert_same, compare_error, packed, random_array
from plait._pickling import rebuild_tensor_v1


def repickle(obj, protocol=None):
    return pickle.loads(pickle.dumps(obj, protocol))


every_copy = pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, repickle])

VIEWS = [
    lambda x: x,
    lambda x: x.permute(2, 0, 1),
    lambda x: x[1, 1:, ::2],
    lambda x: x[:, 2:].expand(2, 5, 4),
    lambda x: x[1, 2, 3],
    lambda x: x[2:, 3:],
]


def facts(x):
    return x.stride(), x.device.type, x.requires_grad, x.is_leaf, x.grad is None


@every_copy
@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_values_and_strides_are_kept(duplicate, dtype):
    def copies(fw):
        x = fw.from_numpy(random_array((2, 3, 4), dtype)).to(getattr(fw, dtype))
        return [duplicate(view(x)) for view in VIEWS]

    for ours, theirs in zip(copies(plait), copies(torch), strict=True):
        assert_same(ours, theirs, tolerance=1e-30)
        assert facts(ours) == facts(theirs)


@every_copy
def test_only_a_shallow_copy_shares_memory(duplicate):
    def values(fw):
        x = fw.zeros(3)
        y = duplicate(x[1:])
        x += 1
        return y.tolist()

    assert values(plait) == values(torch)


@every_copy
def test_gradients(duplicate):
    def run(fw):
        x = fw.tensor([1.0, 2.0], requires_grad=True)
        (x * x).sum().backward()
        y = duplicate(x)
        before = facts(y)
        (3 * y).sum().backward()
        return before, x.grad.tolist(), y.grad.tolist()

    assert run(plait) == run(torch)


def test_results_of_ops():
    def result(fw):
        return fw.ones(2, requires_grad=True) * 2

    compare_error(lambda fw: copy.deepcopy(result(fw)), "graph leaves")
    for duplicate in (copy.copy, repickle):
        assert facts(duplicate(result(plait))) == facts(duplicate(result(torch)))


@every_copy
def test_meta_tensors(duplicate):
    x = plait.empty(10**6, 10**6, dtype=plait.float16, device="meta")[1:].t().requires_grad_()
    y = duplicate(x)
    assert (y.shape, y.dtype, facts(y)) == (x.shape, x.dtype, facts(x))


@every_copy
def test_packed_storage(duplicate):
    array = random_array((2, 3, 4, 5))
    for view in (lambda x: x, lambda x: x[1, 1:], lambda x: x.reshape(2, -1)):
        assert duplicate(view(packed(plait.tensor(array)))).tolist() == view(array).tolist()


@pytest.mark.parametrize("order", [1, -1])
def test_views_share_one_deep_copy(order):
    def values(fw):
        x = fw.arange(6.0).view(2, 3)
        originals = [x.t(), x, x.view(-1)[1::2], x[1]][::order]
        copies = copy.deepcopy(originals)
        copies[0].add_(10)
        return [(y.tolist(), y.storage_offset()) for y in originals + copies]

    assert values(plait) == values(torch)


def test_deep_copies_of_temporary_tensors_stay_apart():
    memo = {}
    assert [plait.tensor(i).__deepcopy__(memo).item() for i in range(9)] == list(range(9))


def test_a_pickled_slice_leaves_out_the_rest_of_its_storage():
    assert len(pickle.dumps(plait.zeros(1000, 10)[500])) < 500
    assert len(pickle.dumps(plait.zeros(1).expand(10**9))) < 500


def test_unpickled_bools_are_0_or_1():
    mask = plait.from_numpy(np.array([0, 255, 2], np.uint8).view(bool))
    assert repickle(mask).numpy().view(np.uint8).tolist() == [0, 1, 1]


@every_copy
def test_attributes(duplicate):
    x = plait.ones(1)
    x.labels = ["a"]
    x.itself = x
    y = duplicate(x)
    assert y.labels == ["a"]
    assert (y.labels is x.labels) == (duplicate is copy.copy)
    assert y.itself is (x if duplicate is copy.copy else y)
    y.extra = 1
    assert not hasattr(x, "extra")


class Image(plait.Tensor):
    __slots__ = ("scale",)

    def __new__(cls, data, scale):
        image = super().__new__(cls, data)
        image.scale = scale
        return image


class Cached(plait.Tensor):
    def __getstate__(self):
        return "state"

    def __setstate__(self, state):
        self.restored = state


@every_copy
def test_subclasses(duplicate):
    image = duplicate(Image(plait.arange(2), 0.5))
    assert (type(image), image.tolist(), image.scale) == (Image, [0, 1], 0.5)
    assert duplicate(Cached(plait.ones(1))).restored == "state"
    weight = duplicate(plait.nn.Parameter(plait.ones(2)))
    assert (type(weight), weight.requires_grad) == (plait.nn.Parameter, True)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(protocol):
    x = plait.tensor([[1.5, -2.0]])
    first, second = repickle([x, x], protocol)
    assert b"plait._C" not in pickle.dumps(x, protocol)
    assert first is second
    assert first.tolist() == [[1.5, -2.0]]


def test_version_1_stays_readable():
    x = pickle.loads(
        b"cplait._pickling\nrebuild_tensor_v1\n(N"
        b"C\x08\x00\x3c\x00\x40\x00\x42\x00\x44"
        b"Vfloat16\n(K\x02K\x02t(K\x01K\x02tVcpu\n\x88tR."
    )
    assert (x.tolist(), x.dtype) == ([[1, 3], [2, 4]], plait.float16)
    assert facts(x) == ((1, 2), "cpu", True, True, True)


@pytest.mark.parametrize(
    ("damage", "error", "match"),
    [
        ({"data": bytes(7)}, ValueError, "7 bytes"),
        ({"data": None}, NotImplementedError, "meta"),
        ({"dtype": "float7"}, ValueError, "float7"),
        ({"shape": (-2,)}, RuntimeError, "negative"),
        ({"strides": ()}, ValueError, "strides"),
        ({"strides": (-1,)}, ValueError, "strides"),
        ({"strides": (2**63 - 1,)}, ValueError, "strides"),
        ({"strides": (2**61,)}, ValueError, "8 bytes"),
        ({"device": "abacus"}, RuntimeError, "abacus"),
        ({"subclass": int}, TypeError, "int"),
    ],
)
def test_damaged_pickles_are_refused(damage, error, match):
    sound = {"data": bytes(8), "dtype": "float32", "shape": (2,), "strides": (1,), "device": "cpu"}
    with pytest.raises(error, match=match):
        rebuild_tensor_v1(**{"subclass": None, "requires_grad": False, **sound, **damage})


@pytest.mark.parametrize(
    "function", [plait.tanh, plait.clip, plait.nn.functional.linear, plait.Tensor.sum]
)
def test_a_module_may_hold_a_native_function(function):
    layer = plait.nn.Linear(2, 2)
    layer.activation = function
    assert copy.deepcopy(layer).activation is function
    assert pickle.loads(pickle.dumps(layer)).activation is function


def test_layers_that_version_0_1_0_pickled():
    """Every weight in the file is 0.5."""
    stored = Path(__file__).parents[2] / "data/modules1.pickle"
    hooked, padded, normed, recurrent = pickle.loads(stored.read_bytes())
    hooked.load_state_dict({"weight": plait.ones(1, 1), "offset": plait.ones(1)})
    assert hooked(plait.ones(1)).item() == 4
    assert padded(plait.tensor([[1.0, 2.0, 3.0]])).tolist() == [[3.5] * 3]
    assert normed(plait.ones(2)).item() == pytest.approx(2**0.5 + 0.5)
    assert recurrent(plait.ones(3, 1))[0].shape == (3, 2)
