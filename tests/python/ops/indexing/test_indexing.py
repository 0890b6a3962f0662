"""The functions that read and write by index."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, assert_same, compare, compare_error, packed, random_array, to_numpy

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@st.composite
def tables(draw):
    """An array, one of its dimensions, a way to lay it out, and a source of random numbers."""
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    dim = draw(st.integers(-len(shape), len(shape) - 1))
    layout = draw(st.sampled_from(["plain", "transposed", "stepped", "packed"]))

    def lay_out(fw, x):
        if layout == "transposed":
            return x.transpose(0, -1).contiguous().transpose(0, -1).clone()
        if layout == "stepped":
            return fw.stack([x, x], -1)[..., 1]
        return packed(x) if layout == "packed" and fw is plait and x.dim() > 2 else x.clone()

    rng = np.random.default_rng(draw(st.integers(0, 99)))
    return random_array(shape, "float64"), dim, lay_out, rng


def resized(shape, dim, size):
    shape = list(shape)
    shape[dim] = size
    return shape


@quick
@given(tables(), st.integers(0, 5), st.sampled_from(["int32", "int64"]))
def test_ops_on_slices(table, count, index_dtype):
    values, dim, lay_out, rng = table
    size = values.shape[dim]
    source = rng.standard_normal(resized(values.shape, dim, count))
    distinct = rng.permutation(size)[:count]

    def function(fw, x, source, value, index, distinct):
        source = lay_out(fw, source)
        results = [
            lay_out(fw, x).index_select(dim, index),
            lay_out(fw, x).index_add(dim, index, source, alpha=-2),
            lay_out(fw, x).index_add_(dim, index, source),
            lay_out(fw, x).index_copy(dim, distinct, source.narrow(dim, 0, len(distinct))),
            lay_out(fw, x).index_copy_(dim, distinct, source.narrow(dim, 0, len(distinct))),
            lay_out(fw, x).index_fill(dim, index.long() - size, 1.5),
            lay_out(fw, x).index_fill_(dim, distinct, value),
            lay_out(fw, x).flip(dim),
            fw.flip(lay_out(fw, x), list(range(x.dim()))),
        ]
        return [result**3 for result in results]

    index = rng.integers(0, size, count, index_dtype)
    compare(function, values, source, np.array(0.5), index, distinct, order=2)


@quick
@given(tables(), st.integers(1, 5))
def test_ops_on_elements(table, count):
    values, dim, lay_out, rng = table
    size = values.shape[dim]
    shape = [int(rng.integers(1, n + 1)) for n in values.shape]
    index = rng.integers(0, size, resized(shape, dim, count))
    distinct = rng.random(resized(shape, dim, size)).argsort(dim).take(range(shape[dim]), dim)
    along = rng.integers(0, size, resized([rng.choice([1, n]) for n in values.shape], dim, count))

    def function(fw, x, source, index, distinct, along):
        index, source = lay_out(fw, index), lay_out(fw, source)
        fitted = source[tuple(map(slice, index.shape))]
        # Without a dimension, PyTorch's take_along_dim raises unless it can view both as vectors.
        flat = (lay_out(fw, x), index) if fw is plait else (x.contiguous(), index.contiguous())
        results = [
            lay_out(fw, x).gather(dim, index),
            lay_out(fw, x).take_along_dim(along, dim),
            fw.take_along_dim(*flat),
            lay_out(fw, x).scatter_add(dim, index, fitted),
            lay_out(fw, x).scatter_add_(dim, index, fitted),
            lay_out(fw, x).scatter(dim, distinct, source[tuple(map(slice, distinct.shape))]),
            lay_out(fw, x).scatter_(dim, index, 2),
            lay_out(fw, x).scatter_add(dim, index, source.detach()),
        ]
        return [result**3 for result in results]

    source = rng.standard_normal([5] * values.ndim)
    compare(function, values, source, index, distinct, along, order=2)


@quick
@given(tables(), st.sampled_from([0, 0.5, 1]))
def test_ops_on_masks(table, density):
    values, dim, lay_out, rng = table

    def function(fw, x, mask, small):
        x, mask = lay_out(fw, x), lay_out(fw, mask)
        found = [(x * mask).nonzero(), *mask.nonzero(as_tuple=True), *fw.where(small)]
        return [x.masked_select(mask) ** 3, fw.masked_select(x, small) ** 3, *found]

    masks = [rng.random(s) < density for s in (values.shape, resized(values.shape, dim, 1))]
    compare(function, values, *masks, order=2)


@pytest.mark.parametrize("shape", [(70_001,), (3, 23_456), (1234, 7, 9)])
@pytest.mark.parametrize("density", [0.0005, 0.5, 1])
def test_nonzero_of_large_masks(shape, density):
    compare(lambda fw, mask: mask.nonzero(), np.random.default_rng(0).random(shape) < density)


@pytest.mark.parametrize("accumulate", [False, True])
def test_index_put(accumulate):
    def function(fw, x, values, rows, columns):
        copy = x.index_put((rows, columns), values, accumulate)
        in_place = x.clone().index_put_([x[:, 0] > 0], values[0], accumulate=accumulate)
        return copy**3, in_place**3, fw.index_put(x, (rows[0, 0],), values[1], accumulate)

    rows = np.array([[0], [0 if accumulate else 2]])
    compare(function, random_array((3, 4)), random_array(2), rows, np.array([1, -1]), order=2)


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_every_dtype(dtype):
    def function(fw, x, index):
        return [
            x.gather(1, index),
            x.index_select(0, index[0]),
            x.scatter_add(0, index, x),
            x.index_add(1, index[0], x),
            x.scatter(1, index, value=1),
            x.scatter(1, index, 1, reduce="add"),
            x.flip(0, 1),
            x.nonzero(),
        ]

    index = np.random.default_rng(0).integers(0, 4, (4, 4))
    compare(function, random_array((4, 4), dtype), index, dtype=dtype)


@pytest.mark.parametrize(
    "function",
    [
        lambda fw, x: x[0, 0].gather(0, fw.tensor([0, 0])),
        lambda fw, x: x[0].gather(-1, fw.tensor(2)),
        lambda fw, x: x[0, 0].index_select(0, fw.tensor([0])),
        lambda fw, x: x.index_select(1, fw.tensor(2)),
        lambda fw, x: x[0, 0].index_add(0, fw.tensor(0), x[1, 1]),
        lambda fw, x: x[0, 0].index_fill_(0, fw.tensor([-1]), 3),
        lambda fw, x: x[0, 0].scatter(0, fw.tensor(0), x[1, 1]),
        lambda fw, x: x[0, 0].flip(0),
        lambda fw, x: x[0, 0].masked_select(fw.tensor(True)),
        lambda fw, x: (x[0, 0].nonzero(), (x[0, 0] * 0).nonzero(), *fw.where(x[0, 0])),
        lambda fw, x: x.gather(0, fw.tensor([])),
        lambda fw, x: x.scatter(0, fw.tensor([]), x),
        lambda fw, x: x[:0].index_select(1, fw.tensor([1])),
        lambda fw, x: x[:0].flip(0, 1),
        lambda fw, x: x[:0].nonzero(),
        lambda fw, x: x.flip(()),
        lambda fw, x: x[:1].take_along_dim(fw.tensor([[-1], [0]]), 1),
        lambda fw, x: x.gather(0, fw.tensor([[1], [0], [1]]).expand(3, 3)),
    ],
)
def test_scalars_and_empty_tensors(function):
    compare(function, random_array((2, 3)))


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3)])
def test_one_hot(shape):
    classes = torch.from_numpy(np.asarray(np.random.default_rng(0).integers(0, 4, shape)))
    for count in [6, -1] if classes.numel() else [6]:
        ours = plait._C._one_hot(plait.from_numpy(classes.numpy()), count)
        assert_same(ours, torch.nn.functional.one_hot(classes, count))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.index_select(0, i),
        lambda x, i: x.index_add(1, i, x[:, :2]),
        lambda x, i: x.index_fill(1, i, 1),
        lambda x, i: x.scatter(0, i.view(1, 1, 1, 2), 1),
        lambda x, i: x.gather(3, i.expand(2, 3, 4, 2)),
        lambda x, i: x.flip(1, 3),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_results_are_laid_out_as_in_pytorch(function, device):
    def describe(fw, device):
        x = fw.zeros(2, 3, 4, 5, device=device).contiguous(memory_format=fw.channels_last)
        result = function(x, fw.tensor([0, 1], device=device))
        return tuple(result.shape), result.stride()

    assert describe(plait, device) == describe(torch, "cpu")


@pytest.mark.parametrize(
    "write",
    [
        lambda x, index, values: x.scatter(0, index, values),
        lambda x, index, values: x.index_copy(0, index, values),
        lambda x, index, values: x.index_put((index,), values),
        lambda x, index, values: x.put(index, values),
    ],
)
@pytest.mark.on_devices
def test_the_last_duplicate_wins_and_alone_gets_a_gradient(write):
    x = plait.tensor([1.0, 2, 3, 4], requires_grad=True)
    values = plait.tensor([10.0, 20, 30], requires_grad=True)
    result = write(x, plait.tensor([2, 1, 1]), values)
    result.backward(plait.tensor([1.0, 2, 3, 4]))
    assert result.tolist() == [1, 30, 10, 4]
    assert (x.grad.tolist(), values.grad.tolist()) == ([1, 0, 0, 4], [3, 0, 2])


@pytest.mark.parametrize("dtype", [plait.float16, plait.bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    index, ones = plait.zeros(4096, dtype=plait.int64), plait.ones(4096, dtype=dtype)
    assert plait.zeros(2, dtype=dtype).index_add_(0, index, ones).tolist() == [4096, 0]
    x = plait.zeros(2, dtype=dtype, requires_grad=True)
    x[index].backward(ones)
    assert x.grad.tolist() == [4096, 0]


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize(
    ("shape", "dim", "count"),
    [
        ((50,), 0, 100_000),
        ((500, 3), 0, 40_000),
        ((500, 40), 0, 4000),
        ((20, 1000), 0, 200),
        ((300, 50), 1, 500),
        ((2, 300, 40), 1, 2000),
    ],
)
def test_large_scatters_keep_their_order_on_any_thread_count(shape, dim, count, threads):
    table = random_array(shape)
    source = random_array(resized(shape, dim, count), seed=1)
    index = np.random.default_rng(2).integers(0, shape[dim], count)
    added, copied = table.copy(), table.copy()
    key = (slice(None),) * dim
    np.add.at(added, (*key, index), source)
    last = {place: i for i, place in enumerate(index.tolist())}
    copied[(*key, list(last))] = source[(*key, list(last.values()))]

    x, source, rows = map(plait.from_numpy, (table, source, index))
    expanded = rows.view(resized([1] * len(shape), dim, count)).expand(source.shape)
    previous = plait.get_num_threads()
    plait.set_num_threads(threads)
    try:
        for result, expected in [
            (x.index_add(dim, rows, source), added),
            (x.scatter_add(dim, expanded, source), added),
            (x.scatter_add(dim, expanded.contiguous(), source), added),
            (x.index_copy(dim, rows, source), copied),
            (x.scatter(dim, expanded.contiguous(), source), copied),
            (x.index_select(dim, rows), table.take(index, dim)),
            (x.gather(dim, expanded.contiguous()), table.take(index, dim)),
        ]:
            np.testing.assert_array_equal(to_numpy(result), expected)
    finally:
        plait.set_num_threads(previous)


@pytest.mark.parametrize("dtype", [plait.float32, plait.float16])
def test_one_bad_index_among_many_changes_nothing(dtype):
    x, index = plait.zeros(4, dtype=dtype), plait.zeros(100_000, dtype=plait.int64)
    index[77_777] = 4
    with pytest.raises(IndexError, match=r"index 4 .* \[0, 4\) at position 77777"):
        x.index_add_(0, index, plait.ones(100_000, dtype=dtype))
    assert x.tolist() == [0] * 4


def one_hot(fw, *arguments):
    return (plait._C._one_hot if fw is plait else fw.nn.functional.one_hot)(*arguments)


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda fw, x, T: x.index_select(0, T([2])), "index_select: index 2 is out of bounds"),
        (lambda fw, x, T: x.index_select(0, T([-1])), "index -1"),
        (lambda fw, x, T: x.index_select(2, T([0])), "index_select"),
        (lambda fw, x, T: x.index_select(0, T([[0]])), "vector"),
        (lambda fw, x, T: x.index_select(0, T([0.0])), "but got float32"),
        (lambda fw, x, T: x[0, 0].index_select(0, T([0, 0])), "one index"),
        (lambda fw, x, T: x.gather(0, T([[2]])), "gather: index 2 is out of bounds"),
        (lambda fw, x, T: x.gather(0, T([[-1]])), "index -1"),
        (lambda fw, x, T: x.gather(0, T([0])), "2 dimensions"),
        (lambda fw, x, T: x.gather(0, T([[0] * 4])), "no larger"),
        (lambda fw, x, T: x.scatter(1, T([[3]]), 1), "dimension 1 with size 3"),
        (lambda fw, x, T: x.scatter(0, T([[0]]), T([[1]])), "float32, but got int64"),
        (lambda fw, x, T: x.scatter(0, T([[0, 0]]), T([[1.0]])), "at least as large"),
        (lambda fw, x, T: x.scatter(0, T([[0]]), 1, reduce="max"), "'max'"),
        (lambda fw, x, T: x[:0].scatter(0, T([[0]]), 1), "size 0"),
        (lambda fw, x, T: x[0].index_add(0, T([3]), x[0, :1]), "index 3"),
        (lambda fw, x, T: x.index_add(0, T([0]), x), r"shape \[1, 3\], but got \[2, 3\]"),
        (lambda fw, x, T: x.index_copy(0, T([0]), x), "source"),
        (lambda fw, x, T: x.index_copy(0, T([0]), x[:1, :2]), "source"),
        (lambda fw, x, T: x.index_copy(0, T([-1]), x[:1]), "index -1"),
        (lambda fw, x, T: x.index_fill(0, T([-3]), 1), "index -3"),
        (lambda fw, x, T: x.index_fill(0, T([0]), x[0]), "0-d"),
        (lambda fw, x, T: x.take_along_dim(T([0]), 1), "2 dimensions"),
        (lambda fw, x, T: x.take_along_dim(T([6])), "index 6"),
        (lambda fw, x, T: x.masked_select(x), "bool mask"),
        (lambda fw, x, T: x.masked_select(T([True, False])), "masked_select"),
        (lambda fw, x, T: x.flip(0, -2), "flip"),
        (lambda fw, x, T: one_hot(fw, T([3]), 3), "index 3"),
        (lambda fw, x, T: one_hot(fw, T([-1])), "index -1"),
        (lambda fw, x, T: one_hot(fw, T([2**63 - 1])), "one_hot"),
        (lambda fw, x, T: one_hot(fw, T([1]), -2), "positive"),
        (lambda fw, x, T: one_hot(fw, T([1.0])), "int64"),
        (lambda fw, x, T: one_hot(fw, T([]).long()), "num_classes"),
    ],
)
def test_bad_input(function, match):
    compare_error(lambda fw: function(fw, fw.zeros(2, 3), fw.tensor), match)
