"""Options, edges and errors of scatters, searches and embeddings. The op table has the basics."""

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, random_array
from plait import nn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INDEX = np.array([[0, 0, 3, 0, 1], [2, 2, 2, 1, 1]])


def doubles(*shape, seed=0):
    return random_array(shape, "float64", seed)


@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
@pytest.mark.parametrize("include_self", [True, False])
def test_reductions(reduce, include_self):
    def elements(fw, x, index, src):
        return x.clone().scatter_reduce_(1, index, src, reduce, include_self=include_self)

    def slices(fw, x, index, src):
        return x.index_reduce(1, index[0], src, reduce, include_self=include_self)

    for run in (elements,) if reduce == "sum" else (elements, slices):
        compare(run, doubles(2, 4), INDEX, doubles(2, 5, seed=1), order=2)
        compare(run, random_array((2, 4), "int8"), INDEX, random_array((2, 5), "int8", 1))


@pytest.mark.parametrize("reduce", ["prod", "amax"])
def test_zeros_and_ties(reduce):
    x, src = (
        np.array([[2.0, 0, 1, 3], [0, 3, 2, 1]]),
        np.array([[0.0, 2, 3, 2, 0], [0, 0, 2, 3, 3]]),
    )
    compare(lambda fw, x, i, s: x.scatter_reduce(1, i, s, reduce), x, INDEX, src, order=1)
    if reduce == "prod":
        inputs = [plait.from_numpy(a).requires_grad_() for a in (x, src)]
        index = plait.from_numpy(INDEX)
        assert plait.autograd.gradgradcheck(
            lambda x, s: x.scatter_reduce(1, index, s, reduce), inputs
        )


def nans(fw):
    return fw.tensor([1, np.nan, -0.0, 1, np.nan, 0, np.inf])


CASES = {
    "NaN wins": lambda fw, x: [
        fw.zeros(2).scatter_reduce(0, fw.arange(7) // 5, nans(fw), r) for r in ("amax", "amin")
    ],
    "multiply": lambda fw, x: [
        x.scatter(1, fw.tensor(INDEX), 2, reduce="multiply"),
        x.clone().scatter_(1, fw.tensor([[1, 1]]), x, reduce="multiply"),
    ],
    "take": lambda fw, x: [
        x.t().take(fw.tensor([[-1, 3]])),
        x.take(fw.tensor(2)),
        x[0, 0].take(fw.tensor([0])),
    ],
    "put": lambda fw, x: [
        x.clone().t().put_(fw.tensor([[-1, 3], [3, 0]]), x[0], True),
        x.clone().put_(fw.tensor(1), x[2, 2]),
    ],
    "masked_scatter": lambda fw, x: [
        x.masked_scatter(x[0] > 1, x.t()),
        x[0].masked_scatter(x > 1, x),
        x.masked_scatter(x > 99, x[:0]),
        x.clone().t().masked_scatter_(x.t() > 0, x),
    ],
    "unravel": lambda fw, x: [
        *fw.unravel_index(fw.tensor([-1, 7, 30]), (3, 4)),
        *fw.unravel_index(fw.tensor(2), 3),
    ],
    "searches": lambda fw, x: [
        fw.searchsorted(x[0].sort().values, v, side=s, out_int32=True)
        for v in (x, 1, 0.5, x[:0])
        for s in ("left", "right")
    ],
    "search with a sorter": lambda fw, x: fw.searchsorted(x, x.flip(0), sorter=x.argsort()),
    "search for NaN": lambda fw, x: [
        fw.searchsorted(fw.tensor([0.0, 1]), nans(fw), right=r) for r in (False, True)
    ],
    "search in nothing": lambda fw, x: [fw.searchsorted(x[:, :0], x), fw.bucketize(x, x[0, :0])],
    "buckets of numbers": lambda fw, x: [fw.bucketize(v, fw.tensor([1, 3])) for v in (1, 1.5)],
    "isin": lambda fw, x: [
        fw.isin(a, b, invert=i)
        for a, b in [
            (x, x[0, :2]),
            (x, 1),
            (1, x),
            (x, x[:0]),
            (x, fw.tensor([0.5, 1])),
            (nans(fw), nans(fw)),
            (x, x[0, :1]),
        ]
        for i in (False, True)
    ],
    "unique": lambda fw, x: [
        v.unique(return_inverse=True, return_counts=True) for v in (x, x > 0, x[0, 0], x[:0])
    ],
    "unique slices": lambda fw, x: [
        fw.stack([x, x * 0, x]).unique(True, True, True, d) for d in (0, 1, -1)
    ],
    "unique NaN": lambda fw, x: fw.unique(nans(fw), return_counts=True),
    "runs": lambda fw, x: [
        (x > 0).repeat_interleave(2, 1).unique_consecutive(True, True, d) for d in (None, 0, 1)
    ],
    "count_nonzero": lambda fw, x: [
        x.count_nonzero(),
        x.count_nonzero(-1),
        nans(fw).count_nonzero(),
    ],
    "bincount": lambda fw, x: [
        x[0].abs().to(fw.uint8).bincount(w, 7) for w in (None, x[1], x[1].float(), x[1].half())
    ],
    "empty bincount": lambda fw, x: x[0, :0].bincount(minlength=2),
    "histc": lambda fw, x: [
        x.float().histc(5),
        fw.ones(3).histc(4),
        nans(fw).histc(3, 0, 1),
        fw.ones(0).histc(2),
        x.double().histc(4, -2, 2),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_matches_pytorch(case):
    compare(CASES[case], random_array((3, 4), "int64"))


def test_gradients_of_flat_indexing():
    for case in ("take", "put"):
        compare(CASES[case], doubles(3, 4), order=2)
    compare(lambda fw, x: x.masked_scatter(x > 0, x.t() ** 2), doubles(3, 4), order=2)


def test_few_non_zero_elements_among_many():
    flags = np.zeros(10_003, "bool")
    flags[[0, 7, 8, 4095, 4096, 9000, 10_002]] = True
    compare(lambda fw, x: x.argwhere(), flags)


def test_searchsorted_at_every_length():
    rng = np.random.default_rng(0)
    for length in [*range(1, 20), 1000]:
        sequence, values = (
            np.sort(rng.integers(0, length, length)),
            rng.integers(-1, length + 1, 5000),
        )
        for side in ("left", "right"):
            places = plait.searchsorted(*map(plait.from_numpy, (sequence, values)), side=side)
            np.testing.assert_array_equal(places.numpy(), np.searchsorted(sequence, values, side))


def embedding(fw, *args, **kwargs):
    return fw.nn.functional.embedding(*args, **kwargs)


def bag(fw, *args, **kwargs):
    return fw.nn.functional.embedding_bag(*args, **kwargs)


ERRORS = [
    ("out of bounds", lambda fw, x: x.take(fw.tensor([6]))),
    ("out of bounds", lambda fw, x: x[:0].take(fw.tensor([0]))),
    ("out of bounds", lambda fw, x: x.put_(fw.tensor([-7]), fw.ones(1))),
    ("elements", lambda fw, x: x.put_(fw.tensor([0]), x)),
    ("at least the mask", lambda fw, x: x.masked_scatter_(x == 0, x[0])),
    ("shape", lambda fw, x: x[0].masked_scatter_(x == 0, x)),
    ("out of bounds", lambda fw, x: x.scatter_reduce(0, fw.tensor([[2]]), x, "amax")),
    ("reduce", lambda fw, x: x.scatter_reduce(0, fw.tensor([[0]]), x, "median")),
    ("reduce", lambda fw, x: x.index_reduce(0, fw.tensor([0, 1]), x, "sum")),
    ("one for each row", lambda fw, x: fw.searchsorted(x, x.t())),
    ("side", lambda fw, x: fw.searchsorted(x, x, right=True, side="left")),
    ("out of bounds", lambda fw, x: fw.searchsorted(x, x, sorter=x.long() + 3)),
    ("a vector", lambda fw, x: fw.bucketize(x, x)),
    ("negative", lambda fw, x: fw.tensor([1, -1]).bincount()),
    ("a vector", lambda fw, x: x.long().bincount()),
    ("weights", lambda fw, x: x[0].long().bincount(x)),
    ("finite range", lambda fw, x: nans(fw).histc()),
    ("finite range", lambda fw, x: x.histc(3, 1, 0)),
    ("bins", lambda fw, x: x.histc(0)),
    ("out of bounds", lambda fw, x: embedding(fw, fw.tensor([2]), x)),
    ("out of bounds", lambda fw, x: embedding(fw, fw.tensor([-1]), x)),
    ("indices", lambda fw, x: embedding(fw, x, x)),
    ("a matrix", lambda fw, x: embedding(fw, x.long(), x[0])),
    ("offsets", lambda fw, x: bag(fw, x[0].long(), x)),
    ("offsets", lambda fw, x: bag(fw, x[0].long(), x, fw.tensor([1]))),
    ("offsets", lambda fw, x: bag(fw, x[0].long(), x, fw.tensor([0, 4]))),
    ("mode", lambda fw, x: bag(fw, x.long(), x, mode="min")),
    ("per_sample_weights", lambda fw, x: bag(fw, x.long(), x, per_sample_weights=x)),
]


@pytest.mark.parametrize(("match", "call"), ERRORS)
def test_errors(match, call):
    compare_error(lambda fw: call(fw, fw.zeros(2, 3)), match)


def test_a_failed_write_changes_nothing():
    x = plait.full((2, 3), 5.0)
    bad = plait.tensor([0, 6])
    for write in (
        lambda: x.put_(bad, plait.ones(2)),
        lambda: x.index_reduce_(0, bad, plait.ones(2, 3), "amin", include_self=False),
        lambda: embedding(plait, bad, x, max_norm=1),
    ):
        with pytest.raises(IndexError):
            write()
        assert (x == 5).all()


@pytest.mark.parametrize(
    "options",
    [
        {"padding_idx": 0},
        {"padding_idx": -3, "scale_grad_by_freq": True},
        {"max_norm": 1.5},
        {"max_norm": 1, "norm_type": 1},
        {"max_norm": 1, "norm_type": np.inf},
    ],
)
@pytest.mark.parametrize("index", [INDEX, np.array(2, "int32"), INDEX[:0]])
def test_embedding_options(options, index):
    compare(lambda fw, i, w: (embedding(fw, i, w, **options), w * 1), index, doubles(5, 3), order=1)


def test_the_gradient_of_an_embedding_does_not_depend_on_threads():
    index = np.random.default_rng(0).integers(0, 65, (32, 64))
    grad = random_array((32, 64, 96))
    expected = np.zeros((65, 96), "float32")
    np.add.at(expected, index, grad)
    before = plait.get_num_threads()
    try:
        for threads in (1, 2, 5):
            plait.set_num_threads(threads)
            layer = nn.Embedding(65, 96)
            layer(plait.from_numpy(index)).backward(plait.from_numpy(grad))
            np.testing.assert_array_equal(layer.weight.grad.numpy(), expected)
    finally:
        plait.set_num_threads(before)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padding_idx", [None, 0])
@pytest.mark.parametrize("last", [False, True])
def test_embedding_bag(mode, padding_idx, last):
    def run(fw, index, weight, scales):
        options = {"mode": mode, "padding_idx": padding_idx}
        scales = scales if mode == "sum" else None
        offsets = fw.tensor([0, 2, 2, 7, 10])
        return (
            bag(fw, index, weight, **options),
            bag(
                fw,
                index.flatten(),
                weight,
                offsets,
                per_sample_weights=scales,
                include_last_offset=last,
                **options,
            ),
        )

    # Without gradients a fused kernel runs.
    for order in (0, 1):
        compare(run, INDEX, doubles(5, 3), doubles(10, seed=1), order=order)


@pytest.mark.parametrize("name", ["Embedding", "EmbeddingBag"])
def test_embedding_layers(name):
    ours, theirs = getattr(nn, name), getattr(torch.nn, name)
    for options in (
        {},
        {"padding_idx": -1, "max_norm": 2.0, "norm_type": 1.0, "scale_grad_by_freq": True},
    ):
        assert repr(ours(5, 3, **options)) == repr(theirs(5, 3, **options))
    layer = ours(300, 40, padding_idx=-1)
    assert list(layer.state_dict()) == ["weight"]
    assert not layer.weight[-1].any()
    assert abs(layer.weight.std().item() - 1) < 0.1

    weight = doubles(5, 3)
    frozen = ours.from_pretrained(plait.from_numpy(weight), padding_idx=0)
    expected = theirs.from_pretrained(torch.from_numpy(weight), padding_idx=0)(torch.tensor(INDEX))
    assert_same(frozen(plait.tensor(INDEX)), expected)
    assert not frozen.weight.requires_grad
    assert ours.from_pretrained(plait.ones(2, 2), freeze=False).weight.requires_grad

    with pytest.raises(ValueError, match="padding_idx"):
        ours(5, 3, padding_idx=5)
