"""Tensors from Python values, and back."""

import collections
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, assert_same, compare, compare_error, packed, random_array


@pytest.mark.parametrize(
    "data",
    [
        True,
        3,
        2.5,
        [],
        [[], []],
        [True, 2],
        [[1, 2], (3, 4.5)],
        [-(2**63), 2**63 - 1],
        [2**70, 1.0],
        [1e300, float("nan")],
        range(4),
        collections.deque([1, 2]),
        bytearray(b"ab"),
        np.float64(1),
        np.True_,
        [np.float16(1), 1.0],
        [np.int8(1), True],
        [np.int8(-1), np.uint8(200)],
        np.array(2, np.int16),
        np.zeros((0, 3)),
        np.arange(6).reshape(2, 3).T,
        [np.array([1, 2], np.int16), [3, 4]],
        [np.array([1.5]), np.array([2], np.float32)],
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
def test_shape_and_dtype_are_inferred(data):
    compare(lambda fw: (fw.tensor(data), fw.as_tensor(data)))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_a_given_dtype_converts(dtype):
    data = [[0, 1.75, True], [np.float32(0.5), np.int64(100), 3]]
    compare(lambda fw: fw.tensor(data[0], dtype=getattr(fw, dtype)))
    compare(lambda fw: fw.tensor(np.array(data), dtype=getattr(fw, dtype)))
    compare(lambda fw: fw.tensor(np.array([1, 99], np.uint16), dtype=getattr(fw, dtype)))
    compare(lambda fw: fw.tensor([], dtype=getattr(fw, dtype)))


def test_large_integers_are_exact():
    values = [2**53 + 1, np.int64(2**62 + 1)]
    assert plait.tensor(values).tolist() == values


def test_other_numbers_need_a_dtype():
    compare(lambda fw: fw.tensor([Fraction(1, 2)], dtype=fw.float32))
    compare_error(lambda fw: fw.tensor([Fraction(1, 2)]), "Fraction")


def test_floats_take_the_default_dtype():
    plait.set_default_dtype(plait.float64)
    try:
        assert plait.tensor([0.1, 1]).tolist() == [0.1, 1.0]
    finally:
        plait.set_default_dtype(plait.float32)


def test_tensors_as_items():
    compare(lambda fw: fw.tensor([fw.tensor(1), fw.tensor(2.5, dtype=fw.float64)]))
    compare(lambda fw: fw.tensor([[fw.tensor([1]), 2]]))
    loss = plait.tensor(1.0, requires_grad=True) * 2
    assert not plait.tensor([loss]).requires_grad
    rows = plait.arange(6).view(2, 3).t()
    assert plait.tensor(list(rows.unbind())).tolist() == rows.tolist()


def test_tensor_copies_and_as_tensor_shares():
    array = np.zeros(2, np.float32)
    x = plait.zeros(2, requires_grad=True)
    copies = [plait.tensor(array), plait.tensor(x), plait.as_tensor(array, plait.float64)]
    shared = plait.as_tensor(array)
    array += 1
    x.data.add_(1)
    assert [copy.tolist() for copy in copies] == [[0, 0]] * 3
    assert shared.tolist() == [1, 1]
    assert not copies[1].requires_grad
    assert plait.as_tensor(x) is x
    assert plait.as_tensor(x, dtype=plait.float64).requires_grad


def test_keywords():
    x = plait.tensor([[1.0, 2.0]], device="meta", requires_grad=True)
    assert (x.device.type, x.shape, x.requires_grad, x.is_leaf) == ("meta", (1, 2), True, True)
    assert plait.as_tensor([1], device="meta").device.type == "meta"
    compare_error(lambda fw: fw.tensor([1], requires_grad=True), "float")


def containing_itself():
    data = []
    data.append(data)
    return data


@pytest.mark.parametrize(
    ("data", "dtype", "match"),
    [
        ([[1, 2], [3]], None, "length 2 at dim 1, but got 1"),
        ([[1, 2], 3], None, "a sequence at dim 1, but got int"),
        ([1, [2]], None, "a number at dim 1, but got list"),
        ([np.zeros(2), np.zeros(3)], None, r"shape \[2\] at dim 1, but got \[3\]"),
        (containing_itself(), None, "contains itself"),
        ([2**63], None, "overflows"),
        ([300], "uint8", "300.*overflow"),
        ([1e10], "int32", "overflow"),
        ([float("nan")], "int64", "overflow"),
        ("12", None, "str"),
        (["1"], None, "str"),
        (None, None, "NoneType"),
        ([None], "float32", "NoneType"),
        ({1: 2}, None, "dict"),
        (np.array([1], object), None, "object"),
        (np.array(["a"]), "int64", "U1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
def test_bad_data_is_refused(data, dtype, match):
    compare_error(lambda fw: fw.tensor(data, dtype=dtype and getattr(fw, dtype)), match)


def test_data_that_cannot_be_walked_is_refused():
    with pytest.raises(ValueError, match="length 0"):
        plait.tensor([[], [1]])
    data = 1
    for _ in range(60):
        data = [data, data]
    with pytest.raises(RuntimeError):
        plait.tensor(data)


def test_a_list_that_shrinks_meanwhile():
    class Eraser:
        def __float__(self):
            data.clear()
            return 0.0

    data = [Eraser(), 1.0, 2.0]
    with pytest.raises(IndexError):
        plait.tensor(data, dtype=plait.float32)


@given(st.lists(st.integers(0, 3), max_size=4), st.sampled_from(ALL_DTYPES))
def test_tolist(shape, dtype):
    def values(fw):
        x = fw.from_numpy(random_array(shape, dtype)).to(getattr(fw, dtype))
        return repr([x.tolist(), x.permute(list(range(x.dim()))[::-1]).tolist()])

    assert values(plait) == values(torch)


def test_tolist_of_special_tensors():
    array = random_array((2, 3, 2, 2))
    assert_same(packed(plait.from_numpy(array)).requires_grad_().tolist(), array.tolist())
    compare_error(lambda fw: fw.ones(1, device="meta").tolist(), "meta")
    with pytest.raises(MemoryError):
        plait.empty(2**59, 0).tolist()
