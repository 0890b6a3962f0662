"""A device's attention beside the CPU's in float64, across the edges of its tiles."""

import pytest

import plait
from device_kit import outcome
from plait.nn import functional as F

pytestmark = pytest.mark.needs_device

r = plait.randn


def attend(q, k, v, mask=None, **options):
    mask = mask.detach() if mask is not None else None
    return F.scaled_dot_product_attention(q, k, v, mask, **options)


def packed(x):
    q, k, v = (part.unflatten(2, (2, -1)).transpose(1, 2) for part in x.chunk(3, 2))
    return attend(q, k, v, is_causal=True)


def with_a_blind_query(mask):
    mask[..., 3, :] = False
    return mask


CASES = {
    "heads of one projection": (packed, lambda: [r(1, 150, 3 * 2 * 64)]),
    "shared heads with a mask": (
        lambda *operands: attend(*operands, enable_gqa=True),
        lambda: (
            r(1, 4, 21, 24),
            r(1, 2, 70, 24),
            r(1, 2, 70, 40),
            with_a_blind_query(r(1, 1, 21, 70) > -0.5),
        ),
    ),
    "odd widths with a bias and dropout": (
        lambda *operands: attend(*operands, dropout_p=0.25),
        lambda: (r(2, 133, 7), r(2, 7, 35).mT, r(1, 35, 5), r(2, 1, 35)),
    ),
    "wide heads and more keys": (
        lambda *operands: attend(*operands, is_causal=True, scale=0.05),
        lambda: (r(1, 1, 18, 128), r(1, 1, 140, 128), r(1, 1, 140, 128)),
    ),
    "heads too wide for tiles": (attend, lambda: [r(2, 12, 136) for _ in range(3)]),
}


@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16], ids=str)
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name, dtype, device):
    function, make = CASES[name]
    plait.manual_seed(0)
    arguments = [x.to(dtype) if x.is_floating_point() else x for x in make()]
    exact = outcome(function, [x.double() if x.dtype == dtype else x for x in arguments], "cpu")
    rounding = 4e-6 if dtype == plait.float32 else 2 * plait.finfo(dtype).eps
    for actual, expected in zip(outcome(function, arguments, device), exact, strict=True):
        assert (actual - expected).abs().max() <= rounding * expected.abs().max()


@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16], ids=str)
@pytest.mark.parametrize("spoiled", range(3), ids=["query", "key", "value"])
def test_a_nan_reaches_only_the_pairs_that_see_it(spoiled, dtype, device):
    plait.manual_seed(0)
    x = r(1, 40, 3, 2, 64).to(dtype)
    x[0, 17, spoiled, 0, 5] = plait.nan
    results = (outcome(packed, [x.flatten(2)], place) for place in (device, "cpu"))
    for actual, expected in zip(*results, strict=True):
        assert expected.isnan().any() and not expected.isnan().all()
        rounding = 1e-5 if dtype == plait.float32 else 4e-2
        plait.testing.assert_close(actual, expected, rtol=rounding, atol=rounding, equal_nan=True)


def test_memory_grows_with_the_length_and_not_with_its_square(device):
    def peak(length):
        q = r(1, 1, length, 16, device=device, requires_grad=True)
        module = getattr(plait, device.type)
        module.reset_peak_memory_stats()
        before = module.memory_allocated()
        attend(q, q, q, is_causal=True).sum().backward()
        return module.max_memory_allocated() - before

    assert peak(512) <= 2.2 * peak(256) < 4 * 512**2
