"""Tiles give what the whole image gives."""

import functools
import random

import numpy as np
import pytest
import torch

import plait
from plait import nn
from plait.nn import functional as F


@pytest.fixture(autouse=True)
def in_float64():
    plait.manual_seed(0)
    plait.set_default_dtype(plait.float64)
    yield
    plait.set_default_dtype(plait.float32)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def in_tiles(model, *arrays, share=6):
    """With a share of the memory that the whole needs."""
    whole = plait.tiled(model, memory="1TB").plan(*arrays)
    assert whole.passes == whole.tiles == 1
    function = plait.tiled(model, memory=whole.planned_bytes // share, progress=False)
    plan = function.plan(*arrays)
    assert plan.tiles > plan.passes
    assert plan.planned_bytes <= whole.planned_bytes // share
    return function(*arrays), plan


def check(model, *arrays, share=6):
    before = [array.copy() for array in arrays]
    actual, plan = in_tiles(model, *arrays, share=share)
    with plait.no_grad():
        expected = model(*map(plait.tensor, arrays))
    if isinstance(expected, plait.Tensor):
        actual, expected = [actual], [expected]
    for own, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(own, theirs.numpy(), rtol=1e-10, atol=1e-10, strict=True)
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)
    return plan


class Skip(nn.Module):
    """Joins a branch with its input, whose size it gets by padding, cropping or resampling."""

    def __init__(self, branch, how, mode):
        super().__init__()
        self.branch, self.how, self.mode = branch, how, mode

    def forward(self, x):
        y = self.branch(x)
        if self.how == "resample":
            return x + F.interpolate(y, x.shape[2:], mode=self.mode, align_corners=True)
        gaps = [a - b for a, b in zip(x.shape[2:], y.shape[2:], strict=True)]
        if self.how == "pad":
            y = F.pad(y, [side for gap in gaps[::-1] for side in (gap // 2, gap - gap // 2)])
        else:
            x = x[:, :, *(slice(max(gap, 0) // 2, None) for gap in gaps)]
            common = tuple(map(slice, map(min, x.shape[2:], y.shape[2:])))
            x, y = x[:, :, *common], y[:, :, *common]
        return plait.cat([x, y], 1)[:, ::2]


class Excite(nn.Module):
    def __init__(self, pool, channels):
        super().__init__()
        self.pool, self.linear = pool, nn.Linear(channels, channels)

    def forward(self, x):
        gate = self.linear(self.pool(x).flatten(1)).sigmoid()
        return x * gate.view(*gate.shape, *[1] * (x.dim() - 2))


def random_layers(rng, rank, depth, channels=4):
    def layer(name, *args, **kwargs):
        return getattr(nn, f"{name}{rank}d")(*args, **kwargs)

    def each(*choices):
        return tuple(rng.choice(choices) for _ in range(rank))

    linear = ("linear", "bilinear", "trilinear")[rank - 1]

    def convolution(stride=1):
        return layer(
            "Conv", channels, channels, each(1, 2, 3), stride, each(0, 1, 2), each(1, 1, 2),
            groups=rng.choice([1, 2, 4]),
            padding_mode=rng.choice(["zeros", "zeros", "reflect", "replicate", "circular"]),
        )  # fmt: skip

    def down():
        ceil = {"ceil_mode": rng.random() < 0.5}
        return rng.choice([
            lambda: convolution(each(2, 2, 3)),
            lambda: layer("MaxPool", each(2, 3), 2, each(0, 1), **ceil),
            lambda: layer(
                "AvgPool", each(2, 3), 2, each(0, 1), count_include_pad=rng.random() < 0.5, **ceil
            ),
            lambda: nn.Upsample(scale_factor=0.6, mode=linear),
        ])()  # fmt: skip

    def up():
        return rng.choice([
            lambda: layer(
                "ConvTranspose", channels, channels, each(1, 2, 3, 4), 2, each(0, 1), each(0, 1),
                dilation=each(1, 1, 2),
            ),
            lambda: nn.Upsample(scale_factor=2, mode=rng.choice(["nearest", "nearest-exact"])),
            lambda: nn.Upsample(scale_factor=1.7, mode=linear, align_corners=rng.random() < 0.5),
        ])()  # fmt: skip

    def plain():
        return rng.choice([
            convolution,
            convolution,
            lambda: nn.LeakyReLU(inplace=True),
            lambda: nn.Softmax(1),
            lambda: layer("BatchNorm", channels).train(rng.random() < 0.5),
            lambda: layer("InstanceNorm", channels),
            lambda: nn.GroupNorm(2, channels),
            lambda: Excite(layer(rng.choice(["AdaptiveAvgPool", "AdaptiveMaxPool"]), 1), channels),
        ])()  # fmt: skip

    layers = [plain(), plain()]
    if depth > 0:
        branch = nn.Sequential(down(), random_layers(rng, rank, depth - 1, channels), up())
        layers.insert(1, Skip(branch, rng.choice(["pad", "crop", "resample"]), linear))
    return nn.Sequential(*layers)


@pytest.mark.parametrize("seed", range(60))
def test_random_architectures(seed):
    rng = random.Random(seed)
    rank = (1, 1, 2, 2, 2, 3)[seed % 6]
    least = (1000, 90, 34)[rank - 1]
    shape = [rng.randint(1, 2), 4, *(rng.randint(least, least + 9) for _ in range(rank))]
    model = random_layers(rng, rank, depth=1 if rank == 3 else 2)
    for weight in model.parameters():
        weight.data += 0.1 * plait.randn_like(weight)
    check(model, noise(*shape), share=(12, 3, 2)[rank - 1])


def test_against_pytorch():
    def network(nn):
        return nn.Sequential(
            nn.Conv2d(2, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.GELU(),
            nn.MaxPool2d(3, 2, ceil_mode=True), nn.Conv2d(8, 16, 3, padding=2, dilation=2),
            nn.PixelShuffle(2), nn.ConvTranspose2d(4, 3, 4, 2, 1),
        )  # fmt: skip

    model, theirs, image = network(nn), network(torch.nn).double(), noise(1, 2, 151, 133)
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in model.state_dict().items()})
    actual, plan = in_tiles(model, image)
    assert plan.passes == 2
    expected = theirs(torch.tensor(image)).detach().numpy()
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def blur(x):
    return F.avg_pool2d(x, 3, 1, 1)


def written_in_parts(x):
    y = plait.empty_like(x)
    y[..., ::2] = blur(x)[..., ::2]
    y[..., 1::2] = -x[..., 1::2]
    y[:, 0, 5:40] += 1
    return blur(y)


def on_channels_last(x):
    y = F.layer_norm(blur(x).permute(0, 2, 3, 1), [4])
    y = F.gelu(F.linear(y, plait.linspace(-1, 1, 24).view(6, 4), plait.ones(6)))
    return blur(y.permute(0, 3, 1, 2))


def attention_at_low_resolution(x):
    small = F.avg_pool2d(x, 12)
    tokens = small.flatten(2).mT[:, None]
    mixed = F.scaled_dot_product_attention(tokens, tokens, tokens)
    return x + F.interpolate(mixed[:, 0].mT.reshape(small.shape), x.shape[2:], mode="bicubic")


def pyramid(x):
    pooled = [F.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(x, 5), F.adaptive_max_pool2d(x, 3)]
    return x + sum(F.interpolate(level, x.shape[2:], mode="bilinear") for level in pooled)


def with_coordinates(x):
    rows, columns = (plait.linspace(-1, 1, size) for size in x.shape[2:])
    return blur(x * rows[:, None] + columns)


#: With the passes that each takes.
FUNCTIONS = {
    "identity": (lambda x: x, 1),
    "in_place_on_the_input": (lambda x: blur(x.mul_(2).relu_()), 1),
    "written_in_parts": (written_in_parts, 1),
    "shuffles": (
        lambda x: blur(F.pixel_unshuffle(blur(F.pixel_shuffle(x, 2))[..., 3:-3, :], 3)),
        1,
    ),
    "channels_last": (on_channels_last, 1),
    "einsum": (lambda x: blur(plait.einsum("nchw,oc->nohw", blur(x), plait.ones(3, 4))), 1),
    "flips": (lambda x: blur(x) + blur(x.flip(2, 3) * x).flip(3), 1),
    "transposes": (lambda x: blur(blur(x).mT.contiguous()), 1),
    "roll": (lambda x: blur(blur(x).roll((7, -11), (2, 3))), 1),
    "wide_borders": (lambda x: F.pad(F.pad(x, (90, 3, 0, 80), "reflect"), (200, -5), value=2), 1),
    "only_padding": (lambda x: F.conv2d(x, plait.ones(1, 4, 2, 2), padding=150), 1),
    "antialias": (lambda x: F.interpolate(x, (41, 37), mode="bicubic", antialias=True), 1),
    "adaptive_windows": (lambda x: F.adaptive_avg_pool2d(x, (70, 50)), 1),
    "lookups": (lambda x: plait.arange(12.0).view(4, 3)[blur(x[:, [2, 1, 0, 3]]).argmax(1)], 1),
    "scatters": (lambda x: x.scatter(1, x[:, :2].argsort(1), blur(x)[:, :2]), 1),
    "along_channels": (lambda x: x.sort(1).values.cumsum(1).logsumexp(1) + x.std(1), 1),
    "coordinates": (with_coordinates, 1),
    "several_results": (lambda x: (blur(x), blur(x).argmax(1), F.max_pool2d(x, 2), x), 1),
    "range": (lambda x: (x - x.amin()) / (x.amax() - x.amin()), 2),
    "standardized": (lambda x: (x - x.mean((2, 3), True)) / x.std((2, 3), keepdim=True), 3),
    "far_from_zero": (lambda x: F.instance_norm(x + 1e4), 2),
    "counts": (lambda x: ((x > 0).sum((0, 3)), (x > 4).any(), (1 + x / 1e3).prod(2), blur(x)), 2),
    "flattened_statistics": (lambda x: x / x.flatten(2).norm(dim=2)[..., None, None], 2),
    "layer_norm_of_all": (lambda x: blur(F.layer_norm(blur(x), x.shape[1:])), 3),
    "softmax_of_all": (lambda x: blur(x).flatten(2).softmax(2).view(x.shape) * 1e4, 3),
    "pyramid": (pyramid, 2),
    "attention": (attention_at_low_resolution, 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name):
    function, passes = FUNCTIONS[name]
    assert check(function, noise(1, 4, 123, 141), share=10).passes == passes


def test_a_long_signal_with_its_times():
    check(lambda x: x * plait.arange(0.5, 9000.5).sin() + plait.arange(3, 18003, 2), noise(9000))


def test_several_inputs():
    def masked(image, mask):
        return blur(image) * F.interpolate(mask[None, None].double(), scale_factor=2)

    check(masked, noise(1, 2, 100, 120), noise(50, 60) > 0)


def test_a_stack_of_small_images_takes_one_pass():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.InstanceNorm2d(4), nn.Flatten(), nn.Linear(400, 3))
    assert check(model, noise(500, 1, 12, 12)).passes == 1


def test_running_statistics_stay():
    model = nn.BatchNorm2d(2)
    in_tiles(model, noise(1, 2, 60, 60))
    assert model.num_batches_tracked == 0
    assert not model.running_mean.any()


@pytest.mark.parametrize(("autocast", "tolerance"), [(False, 2e-5), (True, 5e-2)])
def test_fast_kernels(autocast, tolerance):
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(),
        Skip(
            nn.Sequential(
                nn.MaxPool2d(2), nn.Conv2d(32, 32, 3, padding=1), nn.GroupNorm(4, 32),
                nn.Conv2d(32, 32, 5, padding=2, groups=32), nn.ConvTranspose2d(32, 32, 2, 2),
            ),
            "pad", None,
        ),
        nn.Conv2d(32, 32, 3, padding=1), nn.ReLU(), nn.Conv2d(32, 2, 1),
    ).float().eval()  # fmt: skip
    image = noise(1, 3, 203, 171).astype(np.float32)
    with plait.autocast("cpu", enabled=autocast):
        actual, _ = in_tiles(model, image)
        expected = model(plait.tensor(image)).detach().float().numpy()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.needs_device
def test_on_a_device(device):
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.MaxPool2d(3, 2),
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.ConvTranspose2d(4, 2, 3, 2),
    ).float()  # fmt: skip
    image = noise(1, 1, 61, 70).astype(np.float32)
    expected = model(plait.tensor(image)).detach().numpy()
    np.testing.assert_allclose(in_tiles(model.to(device), image, share=3)[0], expected, atol=1e-5)


def random_move(rng):
    """A step from an image with four channels to another, by way of views."""
    dim, a, b = rng.choice([2, 3]), rng.randint(0, 3), rng.randint(1, 3)

    def along(*bounds):
        return (slice(None),) * dim + (slice(*bounds),)

    def even(x):
        return x[:, :, : x.size(2) // 2 * 2, : x.size(3) // 2 * 2]

    def written(x):
        y = x.clone()
        y[along(a, None, b)] *= 2
        y[:, a] = y[:, b] + 1
        y[along(1, None)] += y[along(None, -1)].clone()
        return y

    def in_blocks(x):
        blocks = even(x).unflatten(dim, (-1, 2))
        return blocks.softmax(dim + 1).flip(dim + 1).flatten(dim, dim + 1)

    return rng.choice([
        blur,
        written,
        in_blocks,
        lambda x: x[along(a, -b)],
        lambda x: x[along(a, None, 2)].repeat_interleave(2, dim),
        lambda x: x.mT,
        lambda x: x.contiguous(memory_format=plait.channels_last),
        lambda x: x.unfold(dim, b + 1, 1).amax(-1),
        lambda x: x.flatten(2).tanh().view(x.shape),
        lambda x: x.reshape(-1).sin().view(x.shape),
        lambda x: x - x.select(dim, a).unsqueeze(dim),
        lambda x: x + x.mean(dim, keepdim=True),
        lambda x: plait.cat(x.chunk(2, dim)[::-1], dim),
        lambda x: plait.stack(x.unbind(1)[::-1], -1).movedim(-1, 1),
        lambda x: F.pad(x, (a, b, b, -a), ["reflect", "replicate", "circular"][b - 1]),
        lambda x: F.pixel_unshuffle(blur(F.pixel_shuffle(x, 2)), 2),
        lambda x: F.conv2d(x, plait.linspace(-1, 1, 64).view(4, 4, 2, 2)).relu_(),
        lambda x: F.group_norm(x, 2),
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_random_views(seed):
    rng = random.Random(seed)
    moves = [random_move(rng) for _ in range(5)]

    def function(x):
        return functools.reduce(lambda y, move: move(y), moves, x)

    check(function, noise(rng.randint(1, 2), 4, rng.randint(80, 90), rng.randint(80, 90)), share=3)
