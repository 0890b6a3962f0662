"""Transforms at the lengths, batch sizes and strides that take different paths."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait
from oracle import compare, compare_error, packed, random_array
from plait.testing import assert_close

TOLERANCES = {"float32": 2e-6, "float64": 1e-14}
FAMILIES = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")


def signal(name, shape, dtype):
    values = random_array(shape, dtype)
    return values if name[:4] in ("rfft", "ihff") else values + 1j * random_array(shape, dtype, 1)


def check(name, x, *args):
    """Against NumPy in double precision, by the norm of the error."""
    actual = getattr(plait.fft, name)(x, *args).numpy()
    values = x.numpy()
    expected = getattr(np.fft, name)(values.astype(np.promote_types(values.dtype, "f8")), *args)
    assert actual.shape == expected.shape
    tolerance = TOLERANCES[values.real.dtype.name]
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected), (name, args)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", FAMILIES)
def test_every_short_length(name, dtype):
    x = plait.tensor(signal(name, (19, 37), dtype))
    for n in range(1, 140):
        check(name, x, n, 1)
        check(name, x, n, 0)


# Powers, primes, their squares and doubles, and lengths on both sides of each change of method.
@pytest.mark.parametrize(
    "n", [255, 256, 257, 289, 514, 1000, 1009, 4096, 4097, 8192, 10007, 12769, 20014, 65536, 99999]
)
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_long_lines(n, dtype):
    for name in ("fft", "ifft", "rfft", "irfft"):
        x = plait.tensor(signal(name, (5 if n < 30000 else 1, n), dtype))
        check(name, x, n)
        check(name, x[0, 3:], n)
        check(name, x.t().contiguous(), n, 0)
    check("fft", x.real)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
def test_large_batches_and_any_strides(name, dtype):
    x = plait.tensor(signal(name, (37, 6, 18, 21), dtype))
    for view in (x, x.permute(3, 1, 0, 2), x[::2, 1:, ::3, 1::2], x[:, :1].expand(-1, 3, -1, -1)):
        for dims in ((2, 3), (3, 1), (0, 2), (1, 2, 3)):
            check(name, view, [view.shape[d] for d in dims], dims)
        check(name, view, (9, 40), (2, 3), "ortho")
    if name == "rfftn":
        check(name, packed(x), (18, 21), (2, 3))


@pytest.mark.parametrize("n", [1, 2, 5, 6, 11, 12, 300, 301])
@pytest.mark.parametrize("name", [*FAMILIES, "fft of real", "ifft of real"])
def test_gradients_with_cropping_and_padding(name, n):
    def transform(fw, pairs):
        is_real = name.endswith("real") or name in ("rfft", "ihfft")
        x = pairs[..., 0] if is_real else fw.view_as_complex(pairs)
        y = getattr(fw.fft, name.split()[0] + "2")(x, (4, n), norm="ortho")
        return (fw.view_as_real(y) if y.is_complex() else y).sin()

    compare(transform, random_array((2, 3, 6, 2), "float64"), order=2, tolerance=1e-10)


def test_a_gradient_whose_parts_share_memory():
    x = plait.randn(3, 8, dtype=plait.float64, requires_grad=True)
    plait.view_as_real(plait.fft.fft(x)).sum().backward()
    assert_close(x.grad, 8 * plait.eye(1, 8, dtype=plait.float64).expand(3, 8))


@pytest.mark.parametrize("name", FAMILIES)
def test_a_nan_stays_in_its_line(name):
    x = plait.tensor(signal(name, (20, 24), "float32"))
    x[7, 3] = float("nan")
    assert getattr(plait.fft, name)(x).isnan().any(1).nonzero().tolist() == [[7]]


def test_empty_and_half_inputs():
    assert plait.fft.rfft2(plait.ones(0, 4, 6)).shape == (0, 4, 4)
    for name in FAMILIES:
        assert getattr(plait.fft, f"{name}2")(plait.ones(2, 0, 0), (3, 4)).abs().max() == 0
    x = plait.randn(3, 10).bfloat16()
    assert plait.fft.rfft(x).equal(plait.fft.rfft(x.float()))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.fft.fft(fw.ones(3), 0), "fft: expected a positive n, but got 0"),
        (lambda fw: fw.fft.irfft(fw.ones(1)), "irfft: expected a positive length"),
        (lambda fw: fw.fft.rfft(fw.ones(3) * 1j), "rfft: expected a real input"),
        (lambda fw: fw.fft.fft(fw.ones(3), norm="none"), "expected norm to be 'backward'"),
        (lambda fw: fw.fft.fft(fw.ones(())), "expected at least one dimension"),
        (lambda fw: fw.fft.fftn(fw.ones(3, 3), dim=(0, -2)), "fftn: "),
        (lambda fw: fw.fft.fftn(fw.ones(3, 3), (2,), (0, 1)), "a length for each"),
        (lambda fw: fw.fft.fftn(fw.ones(3), (2, 2)), "at most 1 lengths"),
        (lambda fw: fw.fft.rfftn(fw.ones(3), dim=()), "at least one dimension to transform"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)


def test_threads_share_plans_while_they_are_evicted():
    x = plait.tensor(signal("fft", (45, 4), "float64"))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: check("fft", x, n), [*range(20, 100)] * 2))


@plait.no_grad()
def test_a_saved_graph_with_dynamic_sizes(tmp_path):
    def smooth(x):
        return plait.fft.irfft(plait.fft.rfft(x, norm="ortho") * 2, x.shape[1])

    graph = plait.trace(smooth, plait.randn(3, 20), dynamic_shapes=({0: "batch", 1: "time"},))
    graph.save(tmp_path / "graph")
    x = plait.randn(5, 33)
    assert_close(plait.Graph.load(tmp_path / "graph")(x), 2 * x / 33**0.5)


@pytest.mark.on_devices
@pytest.mark.parametrize(
    ("n", "dtype"), [(2, "float32"), (1009, "float32"), (1009, "float64"), (1 << 18, "float32")]
)
def test_precision_on_every_device(n, dtype):
    check("ifft", plait.from_numpy(signal("ifft", (3, n), dtype)))


def test_the_library_loads_on_first_use_and_starts_no_threads():
    script = """if True:
        import os, plait
        def state():
            with open("/proc/self/maps") as maps:
                return "libplait_fft" in maps.read(), len(os.listdir("/proc/self/task"))
        plait.set_num_threads(2)
        x = plait.randn(1 << 18).exp()
        is_loaded, threads = state()
        plait.fft.fft(x)
        assert not is_loaded and state() == (True, threads)
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("sizes", [(1, 3, 1, 9), (5, 2, 3, 16), (9, 17, 7, 67), (3, 128, 2, 8)])
def test_a_matrix_product_for_each_frequency(sizes, dtype):
    def mix(fw, x, weight):
        spectra = fw.view_as_complex(x)[:, :, 1:], fw.view_as_complex(weight)
        return fw.view_as_real(fw.einsum("bif,oif->bof", *spectra))

    batch, inputs, outputs, count = sizes
    x = random_array((batch, inputs, count + 1, 2), dtype)
    weight = random_array((outputs, inputs, count, 2), dtype, seed=1)
    compare(mix, x, weight, order=2, tolerance=1e-4 if dtype == "float32" else None)
