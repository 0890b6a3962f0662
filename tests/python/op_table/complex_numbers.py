"""What only complex tensors need. test_complex_ops.py runs the other rows on complex inputs."""

from op_table import ALL, COMPLEX, FLOATS, K, M, custom, nonzero, normal, row

WIDE = ("float32", "float64")

ROWS = [
    row("view_as_real", normal(), dtypes=COMPLEX),
    # Tensors with gaps have no such view.
    row("view_as_complex", normal(M, K, 2), dtypes=WIDE, skip=("strides", "vmap")),
    row(
        "view_as_complex",
        normal(M, K, 2),
        dtypes=WIDE,
        call=lambda fw, x: fw.view_as_complex(x.contiguous()),
    ),
    # Tensors have these two as properties.
    row("real", normal(), dtypes=(*COMPLEX, "float32"), skip="method"),
    row("imag", normal(), dtypes=COMPLEX, skip="method"),
    # PyTorch's only marks its result, and leaves the work to whatever reads that.
    row("conj", normal(), dtypes=(*COMPLEX, *ALL), rival=lambda _, x: x.conj().resolve_conj()),
    row("conj_physical", normal(), dtypes=(*COMPLEX, "float32")),
    row("resolve_conj resolve_neg", normal(), dtypes=COMPLEX),
    row("complex", normal(M, K), normal(K), dtypes=WIDE),
    row("polar", nonzero(M, K), normal(K), dtypes=WIDE),
    row("angle", nonzero(), dtypes=(*COMPLEX, *FLOATS, "int64")),
    row("sgn", nonzero(), dtypes=(*COMPLEX, *ALL)),
    row(
        "isreal",
        custom(M, K, values=lambda rng, shape: rng.integers(0, 2, shape)),
        dtypes=(*COMPLEX, "float32", "int64"),
    ),
    row("vdot", normal(K), normal(K), dtypes=(*COMPLEX, *FLOATS)),
    row("Tensor.cfloat", normal(), dtypes=("float32", "complex64", "int64")),
    row("Tensor.cdouble", normal(), dtypes=(*COMPLEX, *WIDE)),
]
