"""`x[key]` and `x[key] = value`."""

import operator

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, assert_same, compare, compare_error, packed, random_array

quick = settings(max_examples=250, derandomize=True, deadline=None, database=None)


@st.composite
def subscripts(draw):
    """An array, an order in memory for its dimensions, and a valid key in NumPy's terms."""
    shape = draw(st.lists(st.integers(1, 4), max_size=4))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    block = draw(st.sampled_from([(3,), (2, 3), (1,), (0,)]))
    # A mask fixes the length of the index tensors, so they then have to broadcast to any.
    masked = draw(st.booleans())
    block = (1,) if masked else block
    kinds = ["int", "slice", "all", "indices", "indices"] + ["mask", "mask"] * masked
    key, dim = [], 0
    while dim < len(shape):
        size, kind, taken = shape[dim], draw(st.sampled_from([*kinds, "rest"])), 1
        if kind == "int":
            key.append(int(rng.integers(-size, size)))
        elif kind == "slice":
            bound = st.none() | st.integers(-5, 5)
            key.append(slice(draw(bound), draw(bound), draw(st.none() | st.integers(1, 3))))
        elif kind == "all":
            key.append(slice(None))
        elif kind == "indices":
            sizes = [draw(st.sampled_from([n, n, 1])) for n in block]
            key.append(rng.integers(-size, size, sizes, draw(st.sampled_from(["int32", "int64"]))))
        elif kind == "mask":
            taken = draw(st.integers(1, len(shape) - dim))
            key.append(rng.random(shape[dim : dim + taken]) < 0.6)
            kinds = kinds[:-2]
        elif not any(item is ... for item in key):
            taken = draw(st.integers(0, len(shape) - dim))
            key.append(...)
        else:
            taken = 0
        dim += taken
    for item in draw(st.lists(st.sampled_from([None, None, True]), max_size=2)):
        key.insert(draw(st.integers(0, len(key))), item)
    return random_array(shape, "float64"), draw(st.permutations(range(len(shape)))), key


def key_for(fw, key):
    return tuple(fw.from_numpy(item) if isinstance(item, np.ndarray) else item for item in key)


def stored_in(order, x):
    return x.permute(order).contiguous().permute(np.argsort(order).tolist()).clone()


@quick
@given(subscripts())
def test_reads_and_their_derivatives(case):
    values, order, key = case
    compare(lambda fw, x: stored_in(order, x)[key_for(fw, key)] ** 3, values, order=2)


@quick
@given(subscripts(), st.booleans())
def test_writes_and_their_derivatives(case, broadcasts):
    values, order, key = case
    places = torch.arange(values.size).view(values.shape)[key_for(torch, key)]
    source = random_array(tuple(places.shape[int(broadcasts) :]), "float64", seed=1)
    # PyTorch leaves duplicates undefined, so the reference writes only the last of each.
    last = {place: i for i, place in enumerate(places.flatten().tolist())}

    def write(fw, x, source):
        if fw is torch:
            result = x.flatten().clone()
            result[list(last)] = source.expand(places.shape).flatten()[list(last.values())]
            return result.view(x.shape) ** 3
        result = stored_in(order, x)
        result[key_for(fw, key)] = source
        return result**3

    compare(write, values, source, order=2)


@quick
@given(subscripts())
def test_writes_of_a_number(case):
    values, order, key = case

    def write(fw, x):
        result = stored_in(order, x)
        result[key_for(fw, key)] = 2.5
        return result

    compare(write, values, order=1)


KEYS = [
    lambda fw: -1,
    lambda fw: np.int32(1),
    lambda fw: (),
    lambda fw: None,
    lambda fw: False,
    lambda fw: (..., 0, ...),
    lambda fw: slice(fw.tensor(1), 2**70),
    lambda fw: [],
    lambda fw: [1, 0],
    lambda fw: range(2),
    lambda fw: [True, False],
    lambda fw: ((0, 1), [[1], [2]]),
    lambda fw: (0, slice(None), [1, 2]),
    lambda fw: (fw.tensor(0), slice(None), [1, 2]),
    lambda fw: (slice(None), [2, 0]),
    lambda fw: (..., [2, 0]),
    lambda fw: ([0], None, [1]),
    lambda fw: fw.tensor(True),
    lambda fw: np.array([[1], [0]]),
    lambda fw: (..., np.arange(5) % 2 == 0),
    lambda fw: (slice(None), fw.arange(12).view(3, 4) % 3 == 0, [1, 2, 3, 4]),
    lambda fw: (fw.tensor([[True, False, True]] * 2), fw.arange(20).view(4, 5) % 5 == 1),
]


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("is_packed", [False, True])
def test_every_kind_of_key(key, is_packed):
    def read_and_write(fw, x):
        x = packed(x) if is_packed and fw is plait else x.clone()
        read = x[key(fw)].clone()
        x[key(fw)] += read * 2
        return read, x

    compare(read_and_write, random_array((2, 3, 4, 5)), order=1)


@pytest.mark.parametrize("key", KEYS[:-2])
@pytest.mark.parametrize("format", ["contiguous_format", "channels_last"])
def test_results_are_laid_out_and_shared_as_in_pytorch(key, format):
    def describe(fw):
        x = fw.zeros(2, 3, 4, 5).contiguous(memory_format=getattr(fw, format))
        result = x[key(fw)]
        assert result is not x
        result += 1
        strides = [s for s, n in zip(result.stride(), result.shape, strict=True) if n > 1]
        return result.numel() and strides, x.sum().item()

    assert describe(plait) == describe(torch)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_dtype(dtype):
    def function(fw, x):
        x[[3, 0]] = x[[1, 2]]
        x[x == 1] = 0
        x[0, 1:] = True
        return x, x[:, [4, 4, 0]]

    compare(function, random_array((4, 5), dtype), dtype=dtype)


def test_assigned_values_are_cast_and_lose_leading_ones():
    def function(fw, x):
        x[0] = fw.arange(3).view(1, 1, 3)
        x[[1], :2] = fw.ones(1, 1, 1, 2)
        x[x < 0] = fw.tensor(7)
        return x

    compare(function, random_array((3, 3)))


def test_a_tensor_can_be_assigned_from_and_indexed_by_itself():
    x = plait.arange(5)
    x[[1, 2, 3, 4]] = x[:4]
    assert x.tolist() == [0, 0, 1, 2, 3]
    x[x] = plait.tensor([9, 8, 7, 6, 5])
    assert x.tolist() == [8, 7, 6, 5, 3]


def test_outdated_keys_work_with_a_warning():
    x = plait.arange(6).view(2, 3)
    with pytest.warns(UserWarning, match="tuple"):
        assert x[[[0, 1], [1, 2]]].tolist() == [1, 5]
    with pytest.warns(UserWarning, match="uint8"):
        assert x[plait.tensor([0, 2], dtype=plait.uint8)].tolist() == [[3, 4, 5]]


def test_meta_tensors():
    x = plait.zeros(2, 3, 4, device="meta")
    assert x[:, [0, 1]].shape == (2, 2, 4)
    assert x[plait.tensor([True, False])].shape == (1, 3, 4)
    assert x[plait.tensor(1, device="meta")].shape == (3, 4)
    x[x > 0] = 1
    x[[0]] = 1
    with pytest.raises(NotImplementedError, match="meta"):
        x[x > 0]


def assign(x, key, value):
    x[key] = value


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda fw: fw.zeros(2)[2], "index 2 is out of bounds for dimension 0 with size 2"),
        (lambda fw: fw.zeros(2, 3)[:, [0, -4]], "index -4 .* dimension 1 with size 3"),
        (lambda fw: fw.zeros(2, 3)[[-(2**63)]], "-9223372036854775808"),
        (lambda fw: fw.zeros(2, 3)[[0, 1], [0, 2**63 - 1]], "position 1"),
        (lambda fw: fw.zeros(0)[[0]], "size 0"),
        (lambda fw: fw.zeros(())[0], "0-d"),
        (lambda fw: fw.zeros(2)[0, :], "too many indices"),
        (lambda fw: fw.zeros(2)[1.0], "but got float"),
        (lambda fw: fw.zeros(2)["a"], "but got str"),
        (lambda fw: fw.zeros(2, 2)[0, "a"], "but got str"),
        (lambda fw: assign(fw.zeros(2), "a", 1), "but got str"),
        (lambda fw: operator.delitem(fw.zeros(2), 0), "deleting items"),
        (lambda fw: fw.zeros(2)[1.0:], "slice indices"),
        (lambda fw: fw.zeros(2)[::-1], "greater than zero"),
        (lambda fw: fw.zeros(2)[::0], "zero"),
        (lambda fw: fw.zeros(2)[fw.zeros(1)], "but got float32"),
        (lambda fw: fw.zeros(2)[[True]], r"mask of shape \[2\], but got \[1\]"),
        (lambda fw: fw.zeros(2, 3)[[0, 1], [0, 1, 2]], r"shapes \[2\] and \[3\]"),
        (lambda fw: assign(fw.zeros(3), 0, [1]), "but got list"),
        (lambda fw: assign(fw.zeros(3), slice(2), fw.ones(3)), "broadcast"),
        (lambda fw: assign(fw.zeros(3), [0, 1], fw.ones(3)), "broadcast"),
        (lambda fw: assign(fw.zeros(3), [0, 1], fw.arange(2)), "float32, but got int64"),
        (lambda fw: assign(fw.zeros(3, dtype=fw.uint8), [0], 300), "overflow"),
        (lambda fw: assign(fw.zeros(0), [0], fw.ones(1)), "size 0"),
        (lambda fw: assign(fw.zeros(3, requires_grad=True), [0], 1), "leaf"),
    ],
)
def test_bad_input(function, match):
    compare_error(function, match)


def test_extreme_keys_are_refused():
    x = plait.zeros(2)
    with pytest.raises(IndexError, match="64 bits"):
        x[2**70]
    with pytest.raises(RuntimeError, match="at most 64 dimensions"):
        x[(None,) * 1000]


def test_a_number_cannot_be_written_into_an_empty_tensor():
    with pytest.raises(IndexError, match="size 0"):
        plait.zeros(0)[[0]] = 1


def test_a_failed_write_changes_nothing():
    x = plait.arange(4.0)
    with pytest.raises(IndexError):
        x[[0, 1, 4]] = 9
    assert_same(x, torch.arange(4.0))
