"""Fourier transforms, short-time transforms and windows."""

from op_table import ALL, COMPLEX, C, Dim, DType, H, K, M, N, W, normal, positive, row

REAL = ("float32", "float64", "int64")
ANY = (*COMPLEX, *REAL)
SIGNALS, SAMPLES, FRAMES = Dim(2, 16), Dim(19, 16000), Dim(4, 100)
FRAME, HALF_FRAME, HOP = Dim(8, 512), Dim(5, 257), Dim(3, 128)


def transforms(name, dtypes):
    return [
        row(f"fft.{name}", normal(M, K), dtypes=dtypes),
        row(f"fft.{name}", normal(M, K), Dim(8, 1024), 0, "ortho", dtypes=dtypes),
        row(f"fft.{name}2", normal(), dtypes=dtypes),
        row(f"fft.{name}n", normal(C, H, W), (Dim(5, 48), Dim(3, 24)), (2, 0), dtypes=dtypes),
    ]


def window(name, *args, **kwargs):
    return row(name, 9, *args, **kwargs, dtypes=("float32",), bench=False)


ROWS = [
    *(each for name in ("fft", "ifft", "irfft", "hfft") for each in transforms(name, ANY)),
    *(each for name in ("rfft", "ihfft") for each in transforms(name, REAL)),
    row("fft.fft", normal(M, K), dtypes=REAL),
    row("fft.ifftn", normal(C, H, W), norm="forward", dtypes=REAL),
    row("fft.fftfreq", Dim(7, 10**6), 0.5, dtypes=("float32",)),
    row("fft.rfftfreq", Dim(8, 10**6), dtype=DType("float64"), dtypes=("float64",)),
    row("fft.fftshift", normal(M, K), dtypes=(*ALL, *COMPLEX)),
    row("fft.ifftshift", normal(M, K), 1, dtypes=ALL),
    row(
        "stft",
        normal(SIGNALS, SAMPLES),
        FRAME,
        HOP,
        window=normal(FRAME),
        return_complex=True,
        dtypes=("float32", "float64", *COMPLEX),
    ),
    row(
        "istft",
        normal(SIGNALS, HALF_FRAME, FRAMES),
        FRAME,
        HOP,
        window=positive(FRAME, dtype="float32"),
        dtypes=("complex64",),
    ),
    row("istft", normal(SIGNALS, FRAME, FRAMES), FRAME, return_complex=True, dtypes=COMPLEX),
    row(
        "view_as_complex einsum",
        normal(N, C, H, W, 2),
        normal(C, Dim(5, 64), H, W, 2),
        call=lambda fw, *pairs: fw.einsum(
            "biyx,ioyx->boyx", *(fw.view_as_complex(x.contiguous()) for x in pairs)
        ),
        dtypes=("float32", "float64"),
    ),
    window("hann_window"),
    window("hamming_window", False, 0.6, 0.3),
    window("blackman_window", dtype=DType("float64")),
    window("bartlett_window", False),
    window("kaiser_window", True, 5.0),
    *(
        window(f"signal.windows.{name}")
        for name in ("bartlett", "blackman", "cosine", "hamming", "hann", "nuttall")
    ),
    window("signal.windows.exponential", center=2.0, tau=3.0, sym=False),
    window("signal.windows.gaussian", std=2.0),
    window("signal.windows.general_cosine", a=[0.4, 0.3, 0.2]),
    window("signal.windows.general_hamming", alpha=0.7),
    window("signal.windows.kaiser", beta=4.0),
]
