"""A device's kernels beside the CPU's, at sizes that the op table's small inputs do not reach."""

import pytest

import plait
from device_kit import outcome
from plait.nn import functional as F
from plait.testing import assert_close

pytestmark = pytest.mark.needs_device

r = plait.randn


def indices(high, *shape):
    return plait.randint(high, shape)


def specials(count):
    values = plait.tensor([0.0, -0.0, 1, -1, 0.5, -2.5, 3, 88, -104, 1e-40, 1e30, plait.inf])
    return plait.cat([values, -values, plait.tensor([plait.nan])])[indices(25, count)]


def attend(**options):
    def call(q, k, v, mask=None):
        return F.scaled_dot_product_attention(q, k, v, mask, **options)

    return call


def last(x):
    return x.contiguous(memory_format=plait.channels_last)


def unary(x):
    names = "neg abs floor ceil trunc round sqrt exp exp2 expm1 log log1p log2 log10 tanh erf erfc"
    return [getattr(x.detach(), name)() for name in names.split()]


def on_integers(a, b):
    divisor = b + (b == 0)
    return a // divisor, a % divisor, a ** b.abs(), a << b, a >> b, a.gcd(b), a * b - a.abs(), a ^ b


# Each is a function, and what makes its arguments.
CASES = {
    "broadcast": (lambda x, y: (x * y + 1).tanh(), lambda: (r(30, 1, 50), r(7, 1))),
    "transposed": (lambda x: x.T.contiguous() ** 2, lambda: [r(130, 70)]),
    "many dimensions": (
        lambda x: x.permute(*range(9, -1, -1)) + x,
        lambda: [r(*[2] * 10)],
    ),
    "casts": (
        lambda x: [x.to(t).float() for t in (plait.half, plait.bfloat16, plait.bool, plait.int16)],
        lambda: [100 * r(5000)],
    ),
    "special values": (
        lambda x, y: [*unary(x), x.detach().maximum(y.detach()), x.detach() / y.detach(), x < y],
        lambda: (specials(5000), specials(5000)),
    ),
    "special functions": (
        lambda x: (x.erfinv(), (9 * x + 10).lgamma(), (x + 2).polygamma(2), x.sin().atan2(x.cos())),
        lambda: [1.8 * plait.rand(5000) - 0.9],
    ),
    "integers": (on_integers, lambda: (indices(99, 5000) - 50, indices(70, 5000) - 3)),
    "sum of all": (lambda x: x.sum(), lambda: [plait.rand(300_000)]),
    "sum of rows": (lambda x: (x.sum(1), x.amax(1)), lambda: [r(3, 40_000)]),
    "sum of columns": (lambda x: (x.mean(0), x.amin(0)), lambda: [r(9000, 5)]),
    "sum of both ends": (lambda x: x.var((0, 2)), lambda: [r(40, 7, 90)]),
    "matmul": (plait.matmul, lambda: (r(70, 33), r(33, 50))),
    "linear": (F.linear, lambda: (r(3, 40, 33), r(50, 33), r(50))),
    "batched": (lambda a, b: a.mT @ b[..., ::2], lambda: (r(2, 1, 33, 20), r(3, 33, 60))),
    "matrix and vector": (plait.mv, lambda: (r(300, 200), r(200))),
    "integer matmul": (plait.matmul, lambda: (indices(9, 40, 50), indices(9, 50, 30))),
    "convolution": (
        lambda x, w, b: F.conv2d(x, w, b, (2, 1), (1, 2), (1, 2), 2),
        lambda: (r(3, 8, 11, 9), r(12, 4, 3, 3), r(12)),
    ),
    "uneven padding": (
        lambda x, w: F.conv1d(x, w, padding="same"),
        lambda: (r(2, 9, 70), r(16, 9, 4)),
    ),
    "pointwise convolution": (F.conv3d, lambda: (r(2, 20, 3, 4, 5), r(24, 20, 1, 1, 1))),
    "transposed convolution": (
        lambda x, w: F.conv_transpose2d(x, w, stride=2, padding=1, output_padding=1),
        lambda: (r(2, 12, 6, 7), r(12, 10, 3, 3)),
    ),
    "causal attention": (attend(is_causal=True), lambda: [r(2, 3, 40, 16) for _ in range(3)]),
    "masked attention with dropout": (
        attend(dropout_p=0.3, enable_gqa=True),
        lambda: (r(2, 4, 20, 16), r(2, 2, 30, 16), r(2, 2, 30, 24), r(2, 1, 20, 30)),
    ),
    "softmax": (lambda x: (x.softmax(0), x.log_softmax(1)), lambda: [r(70, 1100)]),
    "layer norm": (
        lambda x, w, b: F.layer_norm(x, [700], w, b),
        lambda: (r(9, 700), r(700), r(700)),
    ),
    "layer norm of many rows and of long ones": (
        lambda x, w: (F.layer_norm(x, [24], w), F.rms_norm(x.view(3, -1), [4800])),
        lambda: (r(600, 24), r(24)),
    ),
    "softmax of long rows": (
        lambda x: (x.log_softmax(1), x[:, 1:].softmax(1)),
        lambda: [3 * r(2, 8200)],
    ),
    "group norm": (
        lambda x, w, b: (F.group_norm(x, 3, w, b), F.instance_norm(last(x))),
        lambda: (r(2, 12, 30, 22) + 5, r(12), r(12)),
    ),
    "channels-last batch norm": (
        lambda x, w: F.batch_norm(last(x), None, None, w, None, True),
        lambda: (r(3, 8, 31, 33) - 3, r(8)),
    ),
    "weighted cross entropy": (
        lambda x, y, w: [
            F.cross_entropy(x, y, w.detach(), ignore_index=2, reduction=how)
            for how in ("none", "sum", "mean")
        ],
        lambda: (r(30, 1100), indices(4, 30), plait.rand(1100)),
    ),
    "channels-last pooling": (
        lambda x: (F.max_pool2d(last(x), 3, 2, 1), F.avg_pool2d(last(x), 2)),
        lambda: [r(2, 24, 9, 11)],
    ),
    "long scan": (
        lambda x: (x.cumsum(0), x.view(-1, 2).logcumsumexp(0), x[x > 0]),
        lambda: [r(40_000) / 16],
    ),
    "batch norm": (
        lambda x, w, b: F.batch_norm(x, None, None, w, b, True),
        lambda: (r(6, 5, 20, 20), r(5), r(5)),
    ),
    "cross entropy": (
        lambda x, y: F.cross_entropy(x, y, ignore_index=2),
        lambda: (r(3, 5, 40, 50), indices(5, 3, 40, 50)),
    ),
    "pooling": (
        lambda x: (F.max_pool2d(x, 3, 2, 1), F.avg_pool2d(x, 2), F.adaptive_avg_pool2d(x, 3)),
        lambda: [r(2, 40, 9, 11)],
    ),
    "interpolation": (
        lambda x: F.interpolate(x, (13, 20), mode="bicubic"),
        lambda: [r(2, 9, 8, 7)],
    ),
    "embedding": (F.embedding, lambda: (indices(50, 700), r(50, 9))),
    "scatter": (
        lambda x, i, y: (x.scatter_add(1, i, y), x.scatter(1, i, y)),
        lambda: (r(9, 30), indices(30, 9, 100), r(9, 100)),
    ),
    "sort": (
        lambda x: (*x.sort(stable=True), *x.topk(5, 0), x.median(1).values),
        lambda: [r(7, 700).round(decimals=1)],
    ),
    "scan": (lambda x: (x.cumsum(1), x.logcumsumexp(0), *x.cummax(1)), lambda: [r(40, 600)]),
    "mask": (lambda x: (x[x > 0], (x > 1).nonzero()), lambda: [r(70, 90)]),
    "search": (
        lambda x, y: (
            plait.searchsorted(x.sort().values, y),
            y[0].repeat_interleave(x[0].abs().long()),
        ),
        lambda: (r(3, 2000), r(3, 2000)),
    ),
    "many short rows": (lambda x: (x.softmax(1), x.sum(1)), lambda: [r(4100, 20)]),
    "unaligned convolution": (
        lambda x, w: F.conv1d(x.flatten()[1:].view(1, 1, -1), w),
        lambda: (r(500), r(3, 1, 5)),
    ),
    "fourier": (
        lambda x: plait.view_as_real(plait.fft.ifft(plait.view_as_complex(x), 12, 0, "ortho")),
        lambda: [r(9, 5, 7, 2)],
    ),
    "real fourier": (
        lambda x: (
            plait.fft.irfft2(plait.fft.rfft2(x.mT, (12, 17)) * 1j, (12, 12)),
            plait.fft.hfft(plait.fft.ihfft(x, dim=1), 17, dim=1),
            plait.fft.fft(x[0], 1).abs(),
        ),
        lambda: [r(3, 12, 9)],
    ),
    "flip and cat": (lambda x: plait.cat([x.flip(0, 2), x], 1), lambda: [r(9, 20, 30)]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, device):
    function, make = CASES[name]
    plait.manual_seed(0)
    arguments = make()
    for actual, expected in zip(
        *(outcome(function, arguments, d) for d in (device, "cpu")), strict=True
    ):
        assert actual.stride() == expected.stride() or not actual.is_contiguous()
        assert_close(actual, expected, rtol=2e-5, atol=1e-4, equal_nan=True)


@pytest.mark.parametrize("dtype", [plait.float16, plait.bfloat16, plait.float64], ids=str)
@pytest.mark.parametrize("name", ["linear", "batched", "convolution", "causal attention"])
def test_products_in_other_dtypes(name, dtype, device):
    function, make = CASES[name]
    plait.manual_seed(0)
    arguments = [x.to(dtype) for x in make()]
    exact = outcome(function, [x.double() for x in arguments], "cpu")
    for actual, expected in zip(outcome(function, arguments, device), exact, strict=True):
        assert actual.dtype == dtype
        rounding = 1e-6 if dtype == plait.float64 else plait.finfo(dtype).eps
        assert (actual - expected).abs().max() <= 2 * rounding * expected.abs().max()


def test_a_seed_gives_the_random_numbers_of_the_cpu(device):
    def draws(place):
        plait.manual_seed(7)
        exact = [
            plait.rand(5000, dtype=t, device=place) for t in (plait.half, plait.float, plait.double)
        ]
        exact += [plait.randint(-5, high, (99,), device=place) for high in (9, 2**40)]
        exact += [plait.empty(99, dtype=plait.int64, device=place).random_(-(2**63), None)]
        exact += [plait.randperm(50, device=place), F.dropout(plait.ones(70, 70, device=place).T)]
        return exact, [r(5001, dtype=t, device=place) for t in (plait.float, plait.double)]

    (exact, normal), (wanted, wanted_normal) = draws(device), draws("cpu")
    assert_close(exact, wanted, rtol=0, atol=0, check_device=False)
    assert_close(normal, wanted_normal, check_device=False)


@pytest.mark.parametrize("order", [plait.contiguous_format, plait.channels_last], ids=str)
def test_statistics_survive_a_large_mean_and_a_first_value_far_from_it(order, device):
    plait.manual_seed(0)
    x = 1000 + r(4, 4, 40, 40) / 8
    x[0, :2, 0, 0] = 0
    mean, variance = plait.zeros(2, 4, device=device)
    F.batch_norm(x.to(device, memory_format=order), mean, variance, training=True, momentum=1.0)
    expected = plait.var_mean(x.double(), (0, 2, 3))
    assert_close((variance.cpu().double(), mean.cpu().double()), expected, rtol=2e-4, atol=0)


def test_a_scatter_adds_in_the_order_of_the_cpu(device):
    plait.manual_seed(0)
    table, index, rows = r(20, 7), indices(20, 3000), r(3000, 7) * r(3000, 1).exp()
    for overwrite in (False, True):
        moved = plait.scatter_rows(table.to(device), index.to(device), rows.to(device), overwrite)
        assert moved.cpu().equal(plait.scatter_rows(table, index, rows, overwrite))


def test_small_and_large_arrays_get_the_same_bits(device):
    x = r(3000, device=device)
    for function in (
        F.gelu,
        plait.sigmoid,
        lambda x: x.abs() ** 1.7,
        lambda x: x.lerp(x.exp(), 0.3),
    ):
        assert function(x.repeat(3))[:3000].equal(function(x))


def test_offsets_beyond_32_bits(device):
    if plait._C._device_properties(device).total_memory < 2**32:
        pytest.skip("the device has too little memory")
    spread = plait.empty(2**31 + 5000, dtype=plait.uint8, device=device).as_strided(
        (2, 5000), (2**31, 1)
    )
    values = indices(200, 2, 5000).byte()
    spread.copy_(values)
    assert spread.sum(0).cpu().equal(values.sum(0))
    assert spread[:, :9].cpu().equal(values[:, :9])
    assert spread[[1], [77]].item() == values[1, 77]
    del spread
    plait._C._empty_cache(device)
