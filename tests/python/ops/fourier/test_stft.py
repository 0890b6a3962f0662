"""Short-time transforms and windows, against PyTorch."""

import pytest

import plait
from oracle import compare, compare_error, random_array
from plait.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 20, "pad_mode": "constant"},
        {"win_length": 11, "pad_mode": "circular", "normalized": True},
        {"center": False, "onesided": False},
        {"center": False, "win_length": 10, "align_to_window": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("has_window", [False, True])
@pytest.mark.parametrize("shape", [(50,), (3, 50)])
def test_stft(shape, has_window, options):
    def spectra(fw, x, window):
        given = window if has_window else None
        return fw.stft(x, 16, window=given, return_complex=False, **options)

    window = random_array((options.get("win_length", 16),), "float64")
    compare(spectra, random_array(shape, "float64"), window, order=1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hop_length": 5, "normalized": True},
        {"hop_length": 1, "center": False},
        {"win_length": 9, "length": 20},
        {"length": 90},
    ],
    ids=str,
)
@pytest.mark.parametrize(("n_fft", "frequencies"), [(16, 9), (15, 8), (16, 16)])
def test_istft(n_fft, frequencies, options):
    def signal(fw, pairs, window):
        return fw.istft(fw.view_as_complex(pairs), n_fft, window=window, **options)

    window = 1 + random_array((options.get("win_length", n_fft),), "float64") ** 2
    compare(signal, random_array((2, frequencies, 12, 2), "float64"), window, order=1)


@pytest.mark.parametrize("dtype", [plait.float32, plait.complex128], ids=str)
def test_istft_undoes_stft(dtype):
    x, window = plait.randn(3, 4000, dtype=dtype), plait.hann_window(400)
    window = window.double() if dtype.is_complex else window
    spectra = x.stft(512, 160, 400, window, return_complex=True)
    assert_close(spectra.istft(512, 160, 400, window, return_complex=dtype.is_complex), x)


def spectra(fw):
    return fw.ones(5, 4) * 1j


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.stft(fw.ones(20), 8), "return_complex"),
        (lambda fw: fw.stft(fw.ones(5), 8, center=False, return_complex=True), "at least n_fft"),
        (lambda fw: fw.stft(fw.ones(20), 8, window=fw.ones(7), return_complex=True), "a window of"),
        (lambda fw: fw.stft(fw.ones(20) * 1j, 8, onesided=True), "real input and window"),
        (lambda fw: fw.istft(fw.ones(5, 4), 8), "complex input"),
        (lambda fw: fw.istft(spectra(fw), 12), "expected 7 frequencies"),
        (lambda fw: fw.istft(spectra(fw), 8, 8, window=fw.hann_window(8)), "windows that overlap"),
        (lambda fw: fw.hann_window(-1), "at least 0"),
        (lambda fw: fw.signal.windows.gaussian(5, std=0), "positive std"),
        (lambda fw: fw.signal.windows.exponential(5, center=1), "no center"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)


@pytest.mark.parametrize("name", sorted(plait.signal.windows.__all__))
@pytest.mark.parametrize("sym", [False, True])
def test_windows(name, sym):
    more = {"a": [0.1, 0.5, 0.4]} if name == "general_cosine" else {}

    def windows(fw):
        window = getattr(fw.signal.windows, name)
        made = [window(n, sym=sym, dtype=fw.float64, **more) for n in (0, 1, 2, 7, 64)]
        if top_level := getattr(fw, f"{name}_window", None):
            made += [top_level(n, not sym, dtype=fw.float64) for n in (0, 1, 2, 7, 64)]
        return made

    compare(windows, tolerance=1e-12)


def test_a_window_can_be_trained():
    window = plait.hann_window(8, requires_grad=True)
    assert window.is_leaf and window.requires_grad
