import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

import plait
import plait.nn.functional as F
from oracle import ALL_DTYPES, FLOAT_DTYPES, compare_error, packed, random_array, to_numpy

SEED = 0x299F31D0A4093822
COUNT = 70_001  # several tiles, enough for two threads, and a ragged end


def philox_words(seed, counter, count):
    """The first `count` 32-bit words of a stream, computed with NumPy."""
    low = np.uint64(0xFFFFFFFF)
    blocks = np.arange(-(-count // 4), dtype=np.uint64)
    a, b, c, d = blocks, 0 * blocks, 0 * blocks + counter, 0 * blocks
    keys = [seed & 0xFFFFFFFF, seed >> 32]
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ keys[0], q & low, (p >> 32) ^ d ^ keys[1], p & low
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return np.stack([a, b, c, d], axis=1).ravel()[:count].astype("<u4")


def draws(bits, count, counter=0):
    return philox_words(SEED, counter, count * bits // 32).view(f"<u{bits // 8}")


def seeded():
    return plait.Generator().manual_seed(SEED)


def test_the_reference_gives_the_published_answer():
    assert philox_words(0, 0, 4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_uniform_samples_are_the_stream_bit_for_bit():
    generator = seeded()
    singles = plait.rand(COUNT, generator=generator).numpy()
    doubles = plait.rand(COUNT, generator=generator, dtype=plait.float64).numpy()
    scaled = plait.empty(COUNT).uniform_(-0.75, 2.5, generator=generator).numpy()
    np.testing.assert_array_equal(singles, (draws(32, COUNT) >> 8) * 2.0**-24)
    np.testing.assert_array_equal(doubles, (draws(64, COUNT, 1) >> 11) * 2.0**-53)
    expected = (draws(32, COUNT, 2) >> 8) * 2.0**-24 * 3.25 - 0.75
    np.testing.assert_array_equal(scaled, expected.astype("float32"))


@pytest.mark.parametrize(("bits", "tolerance"), [(32, 2e-4), (64, 1e-11)])
def test_normal_samples_are_box_muller_of_the_stream(bits, tolerance):
    pairs = draws(bits, COUNT + 1)
    radius = np.sqrt(-2 * np.log((pairs[::2] | 1) * 2.0**-bits))
    angle = 2 * np.pi * pairs[1::2] * 2.0**-bits
    expected = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()
    dtype = getattr(plait, f"float{bits}")
    samples = plait.normal(3, 2, (COUNT,), generator=seeded(), dtype=dtype).numpy()
    np.testing.assert_allclose(samples, 3 + 2 * expected[:COUNT], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("low", "high", "words"), [(-3, 4, 1), (0, 2**32, 1), (5, 3 * 2**61, 2), (-(2**63), None, 2)]
)
def test_integers_are_scaled_draws(low, high, words):
    count = 2500
    raw = draws(64, count * words).tobytes()
    size = 8 * words
    fractions = [int.from_bytes(raw[i : i + size], "little") for i in range(0, len(raw), size)]
    expected = [low + (u * ((high or 2**63) - low) >> (64 * words)) for u in fractions]
    samples = plait.empty(count, dtype=plait.int64).random_(low, high, generator=seeded())
    assert samples.tolist() == expected


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("p", [0, 0.25, 1])
def test_bernoulli_compares_draws_with_p(dtype, p):
    samples = plait.empty(5000, dtype=getattr(plait, dtype)).bernoulli_(p, generator=seeded())
    np.testing.assert_array_equal(to_numpy(samples), draws(32, 5000) < p * 2.0**32)


def test_randperm_is_a_fisher_yates_shuffle():
    expected = list(range(5001))
    for i, draw in enumerate(draws(64, 5001).tolist()):
        j = draw * (i + 1) >> 64
        expected[i], expected[j] = expected[j], expected[i]
    assert plait.randperm(5001, generator=seeded()).tolist() == expected
    assert sorted(plait.randperm(256, dtype=plait.uint8).tolist()) == list(range(256))
    assert plait.randperm(0).tolist() == []


def test_normal_samples_follow_the_normal_distribution():
    samples = np.sort(plait.randn(200_000, generator=seeded()).numpy())
    quantiles = torch.special.ndtr(torch.from_numpy(samples).double()).numpy()
    # The Kolmogorov-Smirnov bound at the 0.1% level.
    assert np.abs(quantiles - np.linspace(0, 1, samples.size)).max() < 1.95 / samples.size**0.5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
@pytest.mark.parametrize("fill", ["uniform_", "normal_", "bernoulli_", "random_"])
def test_values_ignore_threads_strides_and_packing(fill, dtype):
    def sample(tensor):
        assert getattr(tensor, fill)(generator=seeded()) is tensor
        return to_numpy(tensor.clone())

    def blank(*shape):
        return plait.zeros(shape, dtype=getattr(plait, dtype))

    threads = plait.get_num_threads()
    try:
        plait.set_num_threads(1)
        expected = sample(blank(3, 5, 71, 67))
        plait.set_num_threads(3)
        for tensor in (
            blank(3, 5, 71, 67),
            blank(67, 71, 5, 3).permute(3, 2, 1, 0),
            blank(3, 5, 71, 135)[..., 1::2],
            packed(blank(3, 5, 71, 67)),
        ):
            np.testing.assert_array_equal(sample(tensor), expected)
    finally:
        plait.set_num_threads(threads)
    np.testing.assert_array_equal(sample(blank(37)), expected.ravel()[:37])


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1, 0), (-3, -2.3), (100, 101), (0, 1e-6)])
def test_uniform_samples_stay_below_the_upper_bound(dtype, low, high):
    x = plait.empty(300_000, dtype=getattr(plait, dtype)).uniform_(low, high, generator=seeded())
    assert ((x >= low) & (x < high)).all()
    assert x.double().max().item() < high


def test_an_empty_uniform_range_gives_its_bound():
    assert plait.empty(2).uniform_(3, 3).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("dtype", "largest"), [("bool", 1), ("uint8", 255), ("int8", 127), ("bfloat16", 256)]
)
def test_random_without_bounds_covers_the_dtype(dtype, largest):
    x = plait.empty(20_000, dtype=getattr(plait, dtype)).random_(generator=seeded())
    assert np.unique(to_numpy(x)).tolist() == list(range(largest + 1))


def test_tensor_parameters_broadcast():
    mean, std = plait.tensor([[-5.0], [5.0]]), plait.tensor([0.0, 1.0, 2.0])
    noise = plait.randn(2, 3, generator=seeded())
    assert plait.allclose(plait.normal(mean, std, generator=seeded()), mean + std * noise)
    assert plait.allclose(plait.normal(1, std, generator=seeded()), 1 + std * noise[0])
    p = plait.tensor([0, 0.3, 1])
    expected = plait.rand(1000, 3, generator=seeded()) < p
    assert plait.equal(plait.bernoulli(p.expand(1000, 3), generator=seeded()), expected.float())
    assert plait.equal(plait.empty_like(expected).bernoulli_(p, generator=seeded()), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda fw: fw.rand(()),
        lambda fw: fw.rand(0, 3),
        lambda fw: fw.randn(size=(2, 3), dtype=fw.float16, requires_grad=True),
        lambda fw: fw.randn(2, 3, device="meta"),
        lambda fw: fw.randint(5, (2,)),
        lambda fw: fw.randint(low=-5, high=5, size=[2, 1], dtype=fw.float64),
        lambda fw: fw.randperm(4, dtype=fw.int32, device="meta"),
        lambda fw: fw.rand_like(fw.zeros(2, 3).t()),
        lambda fw: fw.rand_like(fw.zeros(2, 3).t(), memory_format=fw.contiguous_format),
        lambda fw: fw.randn_like(fw.arange(3), dtype=fw.float64, requires_grad=True),
        lambda fw: fw.randint_like(fw.zeros(3), 4),
        lambda fw: fw.randint_like(fw.arange(3), 2, 4),
        lambda fw: fw.normal(fw.zeros(3, dtype=fw.float16, requires_grad=True)),
        lambda fw: fw.normal(fw.zeros(3, device="meta"), fw.ones(3, device="meta")),
        lambda fw: fw.bernoulli(fw.zeros(3, dtype=fw.bfloat16, requires_grad=True)),
        lambda fw: fw.arange(3).bernoulli(0.5),
        lambda fw: fw.dropout(fw.ones(2, 3, dtype=fw.float16).t(), 0.5, True),
        lambda fw: fw.feature_dropout(fw.ones(2, 3, 4, device="meta"), 0.5, True),
    ],
)
def test_results_are_described_as_in_pytorch(function):
    def describe(x):
        return tuple(x.shape), x.stride(), str(x.dtype)[6:], str(x.device), x.requires_grad

    assert describe(function(plait)) == describe(function(torch))


def test_overwritten_values_get_no_gradient():
    x = plait.ones(4, requires_grad=True)
    y = x * 2
    y[:2].normal_()
    y.sum().backward()
    assert x.grad.tolist() == [0, 0, 2, 2]


def test_a_generator_can_be_saved_and_restored():
    generator = seeded()
    first = plait.rand(3, generator=generator)
    state = generator.get_state()
    clones = [pickle.loads(pickle.dumps(generator)), copy.deepcopy(generator)]
    second = plait.rand(3, generator=generator)
    assert not plait.equal(first, second)
    assert generator.set_state(state) is generator
    for restored in (generator, *clones):
        assert restored.initial_seed() == SEED
        assert plait.equal(plait.rand(3, generator=restored), second)


def test_the_default_generator():
    assert plait.manual_seed(SEED) is plait.default_generator
    state = plait.get_rng_state()
    plait.rand(3, device="meta")
    plait.rand(3, generator=plait.Generator())
    first = plait.rand(3)
    assert plait.equal(first, plait.rand(3, generator=seeded()))
    assert plait.seed() == plait.initial_seed() != SEED
    plait.set_rng_state(state)
    assert plait.equal(plait.rand(3), first)
    assert plait.manual_seed(np.int64(-1)).initial_seed() == 2**64 - 1


def test_unseeded_processes_differ():
    command = [sys.executable, "-c", "import plait; print(plait.initial_seed())"]
    assert subprocess.check_output(command) != subprocess.check_output(command)


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("prepare", [plait.clone, packed])
def test_dropout_scales_what_it_keeps(prepare, inplace):
    values = random_array((3, 4, 5, 6))
    factor = (draws(32, values.size) < 0.75 * 2**32).reshape(values.shape) / 0.75
    x = plait.from_numpy(values).requires_grad_()
    plait.manual_seed(SEED)
    input = prepare(x)
    y = F.dropout(input, 0.25, inplace=inplace)
    assert (y is input) == inplace
    (first,) = plait.autograd.grad((y * y).sum(), x, create_graph=True)
    (second,) = plait.autograd.grad(first.sum(), x)
    np.testing.assert_allclose(to_numpy(y), values * factor, rtol=1e-6)
    np.testing.assert_allclose(to_numpy(first), 2 * values * factor**2, rtol=1e-6)
    np.testing.assert_allclose(to_numpy(second), 2 * factor**2, rtol=1e-6)


def test_dropout_keeps_one_byte_for_each_element():
    x = plait.ones(1 << 20, requires_grad=True)
    before = plait.cpu.memory_stats()["allocated_bytes"]
    loss = F.dropout(x * 2).sum()
    assert x.numel() <= plait.cpu.memory_stats()["allocated_bytes"] - before < 2 * x.numel()
    assert loss.requires_grad


def test_dropout_at_the_extremes():
    x = plait.ones(5)
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, 0) is x
    assert F.dropout(x, 1).tolist() == [0] * 5


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    ("name", "channels", "rest"),
    [
        ("dropout1d", (6, 7), (3,)),
        ("dropout1d", (40,), (3,)),
        ("dropout2d", (6, 7), (3, 2)),
        ("dropout3d", (6, 7), (3, 2, 2)),
        ("dropout3d", (40,), (3, 2, 2)),
    ],
)
def test_channel_dropout_drops_whole_channels(name, channels, rest, inplace):
    x = plait.ones(channels + rest)
    plait.manual_seed(SEED)
    y = getattr(F, name)(x, inplace=inplace)
    assert (y is x) == inplace
    kept = (draws(32, math.prod(channels)) < 2**31).reshape(channels + (1,) * len(rest))
    np.testing.assert_array_equal(y.numpy(), np.broadcast_to(2.0 * kept, x.shape))


@pytest.mark.parametrize("name", ["dropout2d", "dropout3d"])
def test_channel_dropout_warns_of_other_ranks(name):
    with pytest.warns(UserWarning, match=r"but got shape \[2, 3, 4\]"):
        getattr(F, name)(plait.ones(2, 3, 4))


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda fw: fw.rand(-1), "rand"),
        (lambda fw: fw.rand(2, dtype=fw.int64), "rand: expected a floating-point dtype"),
        (lambda fw: fw.randn_like(fw.arange(2)), "but got int64"),
        (lambda fw: fw.randint(3, 3, (1,)), "but got 3 and 3"),
        (lambda fw: fw.randint(257, (1,), dtype=fw.uint8), r"\[0, 255\]"),
        (lambda fw: fw.randint(-1, 1, (1,), dtype=fw.bool), "bool"),
        (lambda fw: fw.randperm(-1), "randperm"),
        (lambda fw: fw.randperm(2050, dtype=fw.float16), "at most 2049"),
        (lambda fw: fw.zeros(2).uniform_(2, 1), "from <= to"),
        (lambda fw: fw.zeros(2).uniform_(0, math.nan), "from <= to"),
        (lambda fw: fw.zeros(2).uniform_(-3e38, 3e38), "float32 can hold"),
        (lambda fw: fw.zeros(2).half().uniform_(0, 1e6), "float16 can hold"),
        (lambda fw: fw.zeros(2).normal_(0, -1), "std >= 0"),
        (lambda fw: fw.zeros(2, requires_grad=True).normal_(), "leaf"),
        (lambda fw: fw.zeros(1).expand(2).normal_(), "single memory location"),
        (lambda fw: fw.normal(0.0, fw.tensor([1.0, -2.0])), "but got -2"),
        (lambda fw: fw.normal(0.0, 1.0), "size"),
        (lambda fw: fw.zeros(2).bernoulli_(1.5), "between 0 and 1"),
        (lambda fw: fw.zeros(2).bernoulli_(fw.zeros(3)), "broadcast"),
        (lambda fw: fw.bernoulli(fw.tensor([0.5, math.nan])), "between 0 and 1"),
        (lambda fw: fw.dropout(fw.ones(2), -0.1, False), "between 0 and 1"),
        (lambda fw: fw.dropout(fw.arange(2), 0.5, True), "floating-point"),
        (lambda fw: fw.feature_dropout(fw.ones(2), 0.5, True), "N, C"),
        (lambda fw: fw.nn.functional.dropout(fw.ones(2), 2), "between 0 and 1"),
        (lambda fw: fw.nn.functional.dropout1d(fw.ones(2)), "2-D or 3-D"),
        (lambda fw: fw.Generator().manual_seed(2**64), "18446744073709551616"),
        (lambda fw: fw.Generator().set_state(fw.zeros(16)), "uint8"),
        (lambda fw: fw.Generator().set_state(fw.zeros(3, dtype=fw.uint8)), "get_state"),
    ],
)
def test_bad_input(function, match):
    compare_error(function, match)


def test_integers_that_a_float_would_round_are_refused():
    with pytest.raises(RuntimeError, match="float32 holds exactly"):
        plait.randint(2**30, (1,), dtype=plait.float32)
