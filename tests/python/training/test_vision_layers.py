"""Padding modes of convolutions, unpooling, power pooling, shuffles, and unfold and fold."""

import pytest
import torch

import plait
from layouts import LAYOUTS, in_layout
from oracle import compare, compare_error, random_array


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("padding", ["same", "valid", (1, 0, 2)])
def test_convolution_padding_modes(mode, rank, padding):
    def make(fw):
        widths = padding if isinstance(padding, str) else padding[-rank:]
        options = {"padding": widths, "dilation": (2, 1, 1)[-rank:], "padding_mode": mode}
        return getattr(fw.nn, f"Conv{rank}d")(4, 6, (2, 3, 4)[-rank:], groups=2, **options)

    def convolve(fw, x, weight, bias):
        layer = make(fw)
        del layer.weight, layer.bias
        layer.weight, layer.bias = weight, bias
        return layer(x), layer(x[0])

    assert repr(make(plait)) == repr(make(torch))
    shapes = [(2, 4, *(4, 5, 6)[-rank:]), make(torch).weight.shape, (6,)]
    compare(convolve, *(random_array(tuple(shape), "float64") for shape in shapes), order=2)


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding", "dilation"),
    [
        ((2, 3, 900), (5,), 1, 2, 3),
        ((2, 130, 40), (4,), 3, 5, 1),
        ((2, 3, 9, 60), (5, 7), 1, (2, 3), 1),
        ((9, 20, 11, 13), (5, 3), (2, 1), (1, 4), (1, 2)),
        ((2, 9, 12, 13), (2, 5), (3, 2), 0, (2, 1)),
        ((2, 5, 4, 5, 6), (3, 2, 3), (2, 1, 1), 1, (1, 2, 1)),
        ((1, 2, 1, 1), (3, 3), 1, 4, 1),
    ],
)
def test_depthwise_convolutions(shape, kernel, stride, padding, dilation):
    def convolve(fw, x, weight, bias):
        function = getattr(fw, f"conv{len(kernel)}d")
        return function(x, weight, bias, stride, padding, dilation, groups=shape[1])

    arrays = random_array(shape), random_array((shape[1], 1, *kernel), seed=1)
    compare(convolve, *arrays, random_array(shape[1]), order=1, tolerance=2e-4)


@pytest.mark.parametrize("stride", [1, 2])
def test_wide_padding(stride):
    arrays = random_array((3, 8, 20, 21)), random_array((8, 8, 3, 3), seed=1), random_array(8)
    compare(
        lambda fw, *xs: fw.conv2d(*xs, stride, (2, 5), (2, 6)), *arrays, order=1, tolerance=2e-4
    )


LAYERS = [
    (lambda nn: nn.PixelShuffle(2), (2, 12, 3, 4)),
    (lambda nn: nn.PixelShuffle(3), (2, 2, 9, 2, 3)),
    (lambda nn: nn.PixelUnshuffle(2), (2, 3, 4, 6)),
    (lambda nn: nn.PixelUnshuffle(3), (2, 3, 6)),
    (lambda nn: nn.ChannelShuffle(3), (2, 6, 3, 4)),
    (lambda nn: nn.ChannelShuffle(2), (2, 6, 5)),
    (lambda nn: nn.Unfold(2), (3, 4, 5)),
    (lambda nn: nn.Unfold((2, 3), (2, 1), (1, 2), (3, 2)), (2, 3, 7, 6)),
    (lambda nn: nn.Unfold(2), (0, 3, 4, 5)),
    (lambda nn: nn.Fold((4, 5), 2), (12, 12)),
    (lambda nn: nn.Fold((7, 6), (2, 3), (2, 1), (1, 2), (3, 2)), (2, 18, 12)),
    (lambda nn: nn.LPPool1d(2, 3, 2, ceil_mode=True), (2, 3, 8)),
    (lambda nn: nn.LPPool2d(4, (2, 3)), (2, 3, 5, 7)),
    (lambda nn: nn.LPPool2d(float("inf"), 2), (2, 3, 5, 7)),
    (lambda nn: nn.LPPool2d(-float("inf"), 2), (3, 5, 7)),
    (lambda nn: nn.LPPool3d(2, 2, 1), (2, 3, 3, 4, 3)),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("make", "shape"), LAYERS)
def test_layers(make, shape, layout):
    assert repr(make(plait.nn)) == repr(make(torch.nn))
    x = random_array(shape, "float64")
    compare(lambda fw, x: make(fw.nn)(in_layout(fw, x, layout)), x, order=1)


@pytest.mark.parametrize("name", ["pixel_shuffle", "pixel_unshuffle", "channel_shuffle"])
def test_shuffles_copy_and_keep_channels_last(name):
    def shuffle(fw, x):
        y = getattr(fw, name)(x.contiguous(memory_format=fw.channels_last), 2)
        getattr(fw, name)(x, 1).zero_()
        return x, y, y.stride()

    compare(shuffle, random_array((2, 8, 4, 6)))


def test_lp_pool_of_zeros_has_a_zero_gradient():
    zeros = random_array((1, 1, 4)) * 0
    compare(lambda fw, x: fw.nn.functional.lp_pool1d(x, 2, 2), zeros, order=1)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling(rank):
    def unpool(fw, x):
        pool = getattr(fw.nn.functional, f"max_pool{rank}d_with_indices")
        layer = getattr(fw.nn, f"MaxUnpool{rank}d")
        values, indices = pool(x, 3, padding=1)
        even = pool(x[(0, slice(None), *[slice(4)] * rank)], 2)
        return layer(3, padding=1)(values, indices, x.shape), layer(2)(*even), repr(layer(2))

    x = random_array((2, 3, *(5, 6, 8)[-rank:]))
    compare(unpool, x)
    compare(lambda fw, x: unpool(fw, x)[:2], x, order=1)


@pytest.mark.parametrize("index", [-1, 4, 2**40])
def test_unpooling_checks_indices(index):
    with pytest.raises((IndexError, RuntimeError), match=str(index)):
        plait.nn.functional.max_unpool1d(plait.ones(1, 2), plait.tensor([[0, index]]), 2)


def test_poolings_outside_nn():
    def pool(fw, x):
        return (
            *(fw.max_pool1d(x[0], 2), fw.max_pool2d(x, 3, [], 1), fw.max_pool3d(x, 2, 1)),
            *(fw.avg_pool1d(x[0], 3, 2), fw.adaptive_avg_pool1d(x[0], 2)),
            *fw.adaptive_max_pool1d(x[0], 3),
        )

    compare(pool, random_array((2, 3, 5, 7)))


@pytest.mark.parametrize("options", [{}, {"padding": (2, 1), "dilation": (2, 3), "stride": (2, 1)}])
def test_fold_of_many_patches(options):
    image = torch.from_numpy(random_array((8, 12, 30, 33)))
    patches = torch.nn.functional.unfold(image, (3, 2), **options).numpy()
    compare(lambda fw, x: fw.nn.functional.fold(x, (30, 33), (3, 2), **options), patches, order=0)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda F, x: F.pixel_shuffle(x, 2), "divisible by 4"),
        (lambda F, x: F.pixel_shuffle(x, 0), "factor from 1"),
        (lambda F, x: F.pixel_shuffle(x[0, 0], 1), "at least 3 dimensions"),
        (lambda F, x: F.pixel_unshuffle(x, 2), "divisible by 2"),
        (lambda F, x: F.channel_shuffle(x, 3), "groups=3"),
        (lambda F, x: F.unfold(x, 4), "large enough"),
        (lambda F, x: F.unfold(x, 2, stride=0), "stride between 1"),
        (lambda F, x: F.fold(x[0], 4, 2), r"C \* 4, 9"),
        (lambda F, x: F.lp_pool2d(x, 0, 2), "non-zero norm_type"),
        (lambda F, x: F.max_unpool2d(x, x, 2), "int64 indices"),
        (lambda F, x: F.max_unpool2d(x, x.long(), 2, output_size=(6, 8)), "from 5 to 7"),
    ],
)
def test_errors(call, match):
    compare_error(lambda fw: call(fw.nn.functional, fw.ones(1, 2, 3, 3)), match)
