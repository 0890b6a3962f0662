"""Bessel functions, incomplete gamma functions, orthogonal polynomials and their kin."""

import mpmath
import numpy as np

from op_table import FLOATS, K, M, nonzero, normal, positive, row, uniform, unit

DTYPES = ("float32", "float64", "bfloat16", "int32")


def airy_ai(x):
    values = np.vectorize(lambda number: float(mpmath.airyai(float(number))), "d")(x)
    return values.astype(x.dtype if x.dtype.kind == "f" else np.float32)


POLYNOMIALS = [
    *(f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l"),
    "legendre_polynomial_p",
]

ROWS = [
    row("i0 special.i0 special.modified_bessel_i0", normal(M, K), dtypes=(*FLOATS, "int32")),
    row("special.i1 special.modified_bessel_i1", normal(M, K), dtypes=DTYPES),
    *(
        row(f"special.{name}", nonzero(M, K), dtypes=DTYPES)
        for name in ("i0e", "i1e", "erfcx", "log_ndtr", "spherical_bessel_j0")
    ),
    # Some releases of PyTorch have only seven of its digits right.
    row(
        "special.airy_ai",
        nonzero(M, K),
        dtypes=DTYPES,
        reference=airy_ai,
        rival=lambda torch, x: torch.special.airy_ai(x),
    ),
    *(row(f"special.bessel_j{order}", normal(M, K), dtypes=DTYPES) for order in "01"),
    *(
        row(f"special.{name}{order}", positive(M, K), dtypes=DTYPES)
        for name in ("bessel_y", "modified_bessel_k", "scaled_modified_bessel_k")
        for order in "01"
    ),
    row("igamma special.gammainc", positive(M, K), positive(K), order=1),
    row("igammac special.gammaincc", positive(M, K, grad=False), positive(K)),
    row("mvlgamma special.multigammaln", uniform(M, K, low=2, high=5), 3, dtypes=DTYPES),
    row("special.zeta", uniform(M, K, low=2, high=5, grad=False), positive(K), dtypes=DTYPES),
    row("nextafter", normal(M, K), normal(K), dtypes=FLOATS[:2]),
    row("frexp", normal(M, K)),
    *(
        row(f"special.{name}", unit(M, K), uniform(K, low=0, high=6, grad=False), dtypes=FLOATS[:2])
        for name in POLYNOMIALS
    ),
    row("special.legendre_polynomial_p", normal(M, K), 3, dtypes=DTYPES),
]
