"""Linear layers, convolution, pooling, batch norm, dropout and the common losses."""

from op_table import C, Dim, H, K, M, N, W, distinct, index, normal, positive, row, unit

# A channel count, and the sizes that give 1-D and 3-D inputs a million elements.
F, L, D, E = Dim(4, 64), Dim(9, 1024), Dim(4, 16), Dim(4, 8)
SHAPES = {1: (N, C, L), 2: (N, C, H, W), 3: (N, C, D, E, E)}


def spatial_rows(rank, shape):
    kernel = (3,) * rank
    conv, transposed = f"conv{rank}d", f"conv_transpose{rank}d"
    return [
        row(f"{conv} F.{conv}", normal(*shape), normal(F, C, *kernel), normal(F), padding=1),
        row(f"{transposed} F.{transposed}", normal(*shape), normal(C, F, *kernel), normal(F)),
        row(f"F.max_pool{rank}d", distinct(*shape), 2),
        row(f"F.avg_pool{rank}d", normal(*shape), 3, 2, 1),
        row(f"F.adaptive_avg_pool{rank}d", normal(*shape), 3),
        row(f"F.adaptive_max_pool{rank}d", distinct(*shape), 2),
        row(f"F.dropout{rank}d", normal(*shape), 0.3, random=True),
    ]


def constant(*shape):
    return positive(*shape, grad=False)


ROWS = [
    *(entry for rank, shape in SHAPES.items() for entry in spatial_rows(rank, shape)),
    row("F.linear", normal(M, K), normal(F, K), normal(F)),
    row("F.batch_norm", normal(), None, None, normal(C), normal(C), training=True),
    row("F.batch_norm", normal(), constant(C), constant(C), normal(C), normal(C)),
    row("dropout F.dropout", normal(), 0.3, True, random=True),
    row("feature_dropout", normal(), 0.3, True, random=True),
    row("F.one_hot", index(M, below=K), K, dtypes=("int64",)),
    row("F.cross_entropy", normal(M, K), index(M, below=K)),
    row("F.cross_entropy", normal(), index(N, H, W, below=C), constant(C), label_smoothing=0.1),
    row("F.cross_entropy", normal(2, 257), index(2, below=257), order=1, bench=False),
    row("F.nll_loss", normal(M, K), index(M, below=K)),
    row("F.mse_loss", normal(), normal()),
    row("F.l1_loss", normal(), normal()),
    row("F.binary_cross_entropy", unit(), unit()),
    row("F.binary_cross_entropy_with_logits", normal(), unit()),
]
