"""Options, edges and errors of views, rearrangements and padding. The op table has the basics."""

import itertools

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, packed, random_array


def doubles(*shape, seed=0):
    return random_array(shape, "float64", seed)


def pad(fw, *args, **kwargs):
    return fw.nn.functional.pad(*args, **kwargs)


CASES = {
    "overlapping as_strided": lambda fw, x: x.as_strided((4, 5, 2), (1, 2, 0), 3),
    "as_strided of an expanded tensor": lambda fw, x: x[0].expand(2, 3, 4).as_strided((5,), (2,)),
    "as_strided beyond a slice": lambda fw, x: x[1].as_strided((3, 4), (3, 1), 6),
    "empty as_strided": lambda fw, x: x.as_strided((0, 3), (100, 100)),
    "unfold with gaps": lambda fw, x: x.flatten().unfold(0, 2, 5),
    "unfold with few windows": lambda fw, x: x.flatten().unfold(0, 22, 1),
    "unfold twice": lambda fw, x: x.unfold(1, 2, 1).unfold(2, 3, 1),
    "empty unfold": lambda fw, x: x.unfold(2, 0, 2),
    "0-d unfold": lambda fw, x: x[0, 0, 0].unfold(0, 1, 1),
    "diagonals": lambda fw, x: [x.diagonal(k, 2, 1) for k in range(-5, 6)],
    "diag_embed": lambda fw, x: [x.diag_embed(k, 3, 1) for k in (-2, 0, 1)],
    "triangles": lambda fw, x: [f(x.mT, k) for f in (fw.tril, fw.triu) for k in range(-5, 6)],
    "triangles in place": lambda fw, x: [x.clone().mT.tril_(1), x.clone().triu_(-1)],
    "empty triangles": lambda fw, x: [x[:, :0].tril(), x[..., :0].triu()],
    "wrapped diagonals": lambda fw, x: [
        x.reshape(-1, n)[:m].clone().fill_diagonal_(7, True)
        for n in (1, 2, 3)
        for m in (3, 4, 7, 8)
    ],
    "cube diagonal": lambda fw, x: x[:, :2, :2].clone().fill_diagonal_(7),
    "splits": lambda fw, x: [
        *x.tensor_split(5, 1),
        *x.tensor_split([3, 1, 9], 2),
        *x.tensor_split(fw.tensor([1]), 1),
        *x.tensor_split(fw.tensor(2), 1),
        *x[0, 0].hsplit(2),
    ],
    "atleast": lambda fw, x: [*fw.atleast_3d(x[0, 0, 0], x[0, 0], x), *fw.atleast_2d([x[0, 0, 0]])],
    "conjugates": lambda fw, x: [x.mH, x[0].H, x[0, :, 0].ravel()],
    "repeats": lambda fw, x: [
        x.repeat(2, 1, 0, 3),
        x.repeat((1, 1, 1)),
        x[0, 0, 0].repeat(3),
        x.tile(2, 1),
        x.tile(()),
    ],
    "repeat_interleave": lambda fw, x: [
        x.repeat_interleave(n, d) for n in (0, 1, 3, 9, fw.tensor([2])) for d in (None, 0, -1)
    ],
    "counts with zeros": lambda fw, x: [
        x.repeat_interleave(fw.tensor([0, 2, 3, 0]), 2, output_size=5),
        x[:0].repeat_interleave(fw.tensor(2), 0),
    ],
    "rolls": lambda fw, x: [
        x.roll(-29),
        x.roll((1, 6, -9), (2, 2, 1)),
        x.roll(4, 2),
        x[:0].roll(1, 0),
        x[0, 0, 0].roll(1),
    ],
    "turns": lambda fw, x: [x.rot90(k, (2, 0)) for k in range(-2, 5)],
    "stacks of vectors": lambda fw, x: [
        f([x[0, 0], x[1, 1]]) for f in (fw.hstack, fw.vstack, fw.dstack, fw.column_stack)
    ],
    "grids": lambda fw, x: [
        *fw.meshgrid([x[0, 0], x[0, :, 0], x[0, 0, 0]], indexing="ij"),
        fw.cartesian_prod(x[0, 0]),
        fw.cartesian_prod(x[0, 0], x[:, 0, 0], x[0, :, 0]),
    ],
    "blocks": lambda fw, x: fw.block_diag(x[0, 0, 0], x[0, :0], x[1], fw.ones(2, dtype=fw.int64)),
    "kron of other ranks": lambda fw, x: [fw.kron(x, x[0, 0]), fw.kron(x[0, 0, 0], x[0])],
    "diffs": lambda fw, x: [x.diff(0), x.diff(9), x.diff(2, 1, x[:, :1], x), x.diff(append=x)],
    "shapes in place": lambda fw, x: [
        (x * 2).unsqueeze_(1).transpose_(0, 3).squeeze_().mul_(3),
        (x * 2)[0].t_().mul_(3),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_matches_pytorch(case):
    compare(CASES[case], doubles(2, 3, 4), order=2)


ERRORS = [
    ("out of bounds", lambda fw, x: x.as_strided((7,), (1,))),
    ("out of bounds", lambda fw, x: x.as_strided((2,), (1,), 5)),
    ("negative", lambda fw, x: x.as_strided((2,), (-1,), 3)),
    ("negative", lambda fw, x: x.as_strided((2,), (1,), -1)),
    ("beyond any", lambda fw, x: x.as_strided((5,), (2**62,))),
    ("one stride for each", lambda fw, x: x.as_strided((2,), (1, 1))),
    ("a size in", lambda fw, x: x.unfold(0, 3, 1)),
    ("positive step", lambda fw, x: x.unfold(0, 1, 0)),
    ("different dimensions", lambda fw, x: x.diagonal(0, 1, -1)),
    ("different dimensions", lambda fw, x: x[0].diag_embed(0, 1, 1)),
    ("multiples of 2", lambda fw, x: x.view(fw.float64)),
    ("stride 1", lambda fw, x: x.t().view(fw.int16)),
    ("at least 2", lambda fw, x: x[0].tril()),
    ("a matrix", lambda fw, x: x[0].trace()),
    ("a matrix", lambda fw, x: x[0].fill_diagonal_(1)),
    ("a matrix", lambda fw, x: x[None].H),
    ("sections", lambda fw, x: x.tensor_split(0)),
    ("divides", lambda fw, x: x.hsplit(2)),
    ("one count for each", lambda fw, x: x.repeat(2)),
    ("negative", lambda fw, x: x.repeat(1, -1)),
    ("too large", lambda fw, x: x.repeat(1, 2**62)),
    ("negative", lambda fw, x: x.repeat_interleave(fw.tensor([1, -1]), 0)),
    ("a vector of 2", lambda fw, x: x.repeat_interleave(fw.tensor([1, 1, 1]), 0)),
    ("output_size", lambda fw, x: x.repeat_interleave(fw.tensor([1, 1]), 0, output_size=3)),
    ("one shift for each", lambda fw, x: x.roll((1, 2), 0)),
    ("different dimensions", lambda fw, x: x.rot90(1, (0, -2))),
    ("vectors", lambda fw, x: fw.meshgrid(x, indexing="ij")),
    ("indexing", lambda fw, x: fw.meshgrid(x[0], indexing="ji")),
    ("broadcast", lambda fw, x: fw.broadcast_shapes((2,), (3,))),
    ("order", lambda fw, x: x.diff(-1)),
    ("leaf", lambda fw, x: x.requires_grad_().t_()),
    ("require grad", lambda fw, x: x.requires_grad_().resize_(3)),
    ("two widths each", lambda fw, x: pad(fw, x, (1,))),
    ("two widths each", lambda fw, x: pad(fw, x, (1,) * 6)),
    ("crop too much", lambda fw, x: pad(fw, x, (-4, 4))),
    ("to reflect", lambda fw, x: pad(fw, x, (3, 0), "reflect")),
    ("at most once", lambda fw, x: pad(fw, x, (4, 0), "circular")),
    ("size 0", lambda fw, x: pad(fw, x[:, :0], (1, 1), "replicate")),
    ("only in constant", lambda fw, x: pad(fw, x, (1, 1), "reflect", 2)),
    ("leading", lambda fw, x: pad(fw, x[0], (1, 1), "reflect")),
    ("mode", lambda fw, x: pad(fw, x, (1, 1), "mirror")),
    ("overflow", lambda fw, x: pad(fw, x.byte(), (1, 1), value=300)),
]


@pytest.mark.parametrize(("match", "call"), ERRORS)
def test_errors(match, call):
    compare_error(lambda fw: call(fw, fw.zeros(2, 3)), match)


def test_broadcast_shapes():
    assert plait.broadcast_shapes((2, 1), 3, (4, 1, 1)) == plait.Size([4, 2, 3])
    assert plait.broadcast_shapes() == ()


def test_repeat_interleave_of_counts_alone():
    compare(lambda fw, counts: fw.repeat_interleave(counts), np.array([2, 0, 3], "int32"))


@pytest.mark.parametrize("name", ["tril_indices", "triu_indices"])
def test_triangle_indices(name):
    for arguments in itertools.product((0, 1, 4), (0, 2, 5), range(-6, 7)):
        assert_same(getattr(plait, name)(*arguments), getattr(torch, name)(*arguments))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
def test_view_as_another_dtype(dtype):
    compare(lambda fw, x: x[1:, :, 2:].view(getattr(fw, dtype)), random_array((2, 3, 6)))


def test_a_view_as_another_dtype_shares_memory_with_packed_storage():
    x = packed(plait.ones(1, 2, 3))
    x.view(plait.int32)[0, 1, 0] = 0
    assert x.tolist() == [[[1, 1, 1], [0, 1, 1]]]
    assert not x.requires_grad_().view(plait.float32).requires_grad


def test_a_view_as_a_wider_dtype_needs_aligned_memory():
    with pytest.raises(RuntimeError, match="aligned"):
        plait.from_numpy(np.zeros(9, "uint8")[1:]).view(plait.float32)


def test_overlapping_windows_follow_a_later_write():
    def run(fw, x):
        y = x * 2
        windows = y.unfold(0, 3, 1)
        y.mul_(x)
        return windows

    compare(run, doubles(6), order=2)


def test_earlier_views_follow_a_base_that_changes_shape():
    def run(fw, x):
        y = x * 2
        first = y[0]
        y.t_()
        first.mul_(3)
        return y, first

    compare(run, doubles(2, 3), order=1)


def test_a_shape_changed_without_gradients_keeps_the_graph():
    x = plait.ones(2, 3, requires_grad=True)
    y = x * 2
    with plait.inference_mode(), pytest.raises(RuntimeError, match="inference_mode"):
        y.t_()
    with plait.no_grad():
        y.t_()
    y[0].sum().backward()
    assert x.grad.tolist() == [[2, 0, 0], [2, 0, 0]]


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ((2, 5), (4, 0)),
        ((2, 3, 5), (-1, 3)),
        ((3, 4, 5), (2, -2, -1, -1)),
        ((2, 3, 4, 5), (0, 0, 3, 1)),
        ((2, 3, 4, 5), (0, 0, 0, 0)),
        ((0, 3, 4, 5), (1, 1, 1, 1)),
        ((2, 2, 3, 4, 5), (1, 2, 0, 3, 2, 1)),
    ],
)
def test_pad(mode, shape, widths):
    def run(fw, x):
        return pad(fw, x, widths, mode)

    compare(run, doubles(*shape), order=2)
    plait._C._call_decomposed(lambda: compare(run, doubles(*shape), order=1))


@pytest.mark.parametrize("widths", [(), (-5, 2), (1, 0, -4, 0, 2, -1, 0, 1), (0, 0, 0, 0, 1, 1)])
def test_constant_pad_of_any_dimension(widths):
    def run(fw, x):
        return pad(fw, packed(x) if fw is plait else x, widths, value=-np.inf)

    compare(run, doubles(2, 3, 4, 5), order=1)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_a_packed_image_stays_packed(mode):
    image = random_array((2, 16, 45, 51))
    result = pad(plait, packed(plait.from_numpy(image)), (2, 1, 3, 2), mode)
    assert result.format == "NHWC"
    assert_same(result, pad(torch, torch.from_numpy(image), (2, 1, 3, 2), mode))


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize(
    ("shape", "widths"),
    [((1, 70_001), (300, 7)), ((7, 11, 1001), (3, 0)), ((1, 3, 151, 203), (2, 1, 3, 2))],
)
def test_threads_split_a_padded_tensor_anywhere(mode, shape, widths):
    compare(lambda fw, x: pad(fw, x, widths, mode), random_array(shape))


def test_long_flips_and_repeats():
    def run(fw, x, counts):
        return x.flip(0), x.flip(1), x.t()[::2].flip(0, 1), x.flatten().repeat_interleave(counts)

    compare(run, random_array((301, 257), "int16"), np.arange(301 * 257) % 3)


@pytest.mark.parametrize("kind", ["Zero", "Constant", "Reflection", "Replication", "Circular"])
@pytest.mark.parametrize("dims", [1, 2, 3])
def test_pad_layers(kind, dims):
    def run(fw, x):
        layer = getattr(fw.nn, f"{kind}Pad{dims}d")
        value = [1.5] if kind == "Constant" else []
        even, uneven = layer(1, *value), layer((2, 0) * dims, *value)
        return even(x), uneven(x), repr(even), repr(uneven)

    compare(run, doubles(2, 2, *(3,) * dims))
