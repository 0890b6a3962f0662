"""Integrals, differences, histograms, and copies in which a part is replaced."""

import numpy as np

from op_table import ALL, FLOATS, Dim, K, M, custom, mask, normal, positive, row

WIDE = FLOATS[:2]
POINTS = Dim(40, 300_000)
FEW = Dim(5, 150)


def rising(size, **options):
    return custom(size, values=lambda rng, n: np.cumsum(rng.uniform(0.5, 1, n)) - 2, **options)


ROWS = [
    row("trapezoid trapz", normal(M, K), dtypes=(*FLOATS, "int64")),
    row("trapezoid", normal(M, K), dx=0.5, dim=0, dtypes=WIDE),
    row("trapezoid", normal(M, K), rising(M), dim=0, dtypes=WIDE),
    row("cumulative_trapezoid", normal(M, K), dx=2.0, dtypes=(*WIDE, "int64")),
    row("cumulative_trapezoid", normal(M, K), normal(M, K), dtypes=WIDE),
    row("gradient", normal(M, K), dtypes=(*WIDE, "int64")),
    row("gradient", normal(M, K), spacing=[0.5, 2.0], edge_order=2, dtypes=WIDE),
    row("gradient", normal(M, K), spacing=(rising(K),), dim=1, dtypes=WIDE),
    row("gradient", normal(M, K), spacing=(rising(M), rising(K)), edge_order=2, dtypes=WIDE),
    row("histogram", normal(M, K), 4, dtypes=WIDE, order=0),
    row("histogram", normal(M, K), 4, range=(-1.0, 2.0), density=True, dtypes=WIDE, order=0),
    row("histogram", normal(M, K), rising(6), weight=positive(M, K), dtypes=WIDE, order=0),
    row("histogramdd", normal(POINTS, 2), [3, 4], density=True, dtypes=WIDE, order=0),
    row(
        "histogramdd",
        normal(POINTS, 2),
        [rising(4), rising(5)],
        weight=positive(POINTS),
        dtypes=WIDE,
        order=0,
    ),
    row("select_scatter", normal(M, K), normal(M), 1, -2, dtypes=ALL),
    row("slice_scatter", normal(M, K), normal(2, K), 0, 1, 4, 2, dtypes=WIDE),
    row("diagonal_scatter", normal(M, M), normal(M), dtypes=WIDE),
    row("narrow_copy", normal(M, K), 1, 2, 3, dtypes=WIDE),
    row("combinations", normal(FEW), 3, dtypes=(*WIDE, "int64")),
    row("combinations", normal(FEW), 2, True, dtypes=WIDE),
    row("vander", normal(M), 4, dtypes=(*WIDE, "int32")),
    row("vander", normal(FEW), increasing=True, dtypes=WIDE),
    row("fill_", normal(M, K), 1.5, dtypes=WIDE),
    row("nonzero_static", mask(M, K), size=24, dtypes=("bool",)),
    row("nonzero_static", normal(M, K), size=3, fill_value=7, dtypes=("float32", "int64")),
]
