"""Views, rearrangements, padding, scatters, searches, embeddings and their samplers."""

import numpy as np

from op_table import (
    ALL,
    INTEGERS,
    NUMBERS,
    C,
    Dim,
    DType,
    H,
    K,
    M,
    N,
    W,
    custom,
    distinct,
    index,
    mask,
    nonzero,
    normal,
    permutation,
    positive,
    row,
    uniform,
    unit,
)

LONG = Dim(11, 1_000_000)
MANY = Dim(9, 4000)
WIDTH = Dim(3, 256)
SIDE = Dim(3, 32)


def ascending(*shape):
    return custom(*shape, values=lambda rng, shape: np.sort(rng.integers(0, 6, shape)), grad=False)


def scatter_rows(x, index, updates, overwrite=True):
    result = x.copy()
    if overwrite:
        for position, update in zip(index, updates, strict=True):
            result[position] = update
    else:
        result[index] = 0
        np.add.at(result, index, updates)
    return result


ROWS = [
    # Views. One of a storage depends on the strides of its input, so this starts from a copy.
    row(
        "as_strided",
        normal(M, K),
        dtypes=ALL,
        bench=False,
        call=lambda fw, x: x.clone(memory_format=fw.contiguous_format).as_strided(
            (3, 4), (2, 1), 1
        ),
    ),
    row("Tensor.unfold", normal(), 3, 3, 2, dtypes=ALL),
    row("diagonal", normal(), 1, 3, 1, dtypes=ALL),
    row("ravel", normal(), dtypes=ALL),
    row("swapaxes", normal(), 1, 2, dtypes=ALL, skip="inplace"),  # it changes the shape
    row("adjoint", normal(), dtypes=ALL),
    row("atleast_1d", normal(()), dtypes=ALL, bench=False),
    row("atleast_2d", normal(LONG), dtypes=ALL),
    row("atleast_3d", normal(M, K), dtypes=ALL),
    row("broadcast_tensors", normal(M, 1), normal(K), dtypes=ALL),
    row("tensor_split", normal(), 4, 3, dtypes=ALL),
    row("tensor_split", normal(), [1, -2], -1, dtypes=ALL),
    row("hsplit", normal(), [1], dtypes=ALL),
    row("vsplit", normal(), 2, dtypes=ALL),
    row("dsplit", normal(), 2, dtypes=ALL),
    row("meshgrid", normal(M), normal(K), indexing="xy", dtypes=ALL),
    # Joins and copies.
    row("concatenate", [normal(M, K), normal(M, 2)], 1, dtypes=ALL),
    row("hstack", [normal(M, K), normal(M, 2)], dtypes=ALL),
    row("vstack row_stack", [normal(M, K), normal(K)], dtypes=ALL),
    row("dstack", [normal(M, K), normal(M, K)], dtypes=ALL),
    row("column_stack", [normal(M, K), normal(M)], dtypes=ALL),
    row("Tensor.repeat", normal(), 2, 1, 1, 2, dtypes=ALL),
    row("tile", normal(M, K), (2,), dtypes=ALL),
    row("repeat_interleave", normal(), 2, 1, dtypes=ALL),
    row("repeat_interleave", normal(M, K), 2, dtypes=ALL),
    row("repeat_interleave", normal(M, K), index(M, below=3), 0, dtypes=ALL, data_dependent=True),
    row("roll", normal(), (1, -2), (2, 3), dtypes=ALL),
    row("roll", normal(M, K), 3, dtypes=ALL),
    row("rot90", normal(), 1, (2, 3), dtypes=ALL),
    row("fliplr", normal(M, K), dtypes=ALL),
    row("flipud", normal(M, K), dtypes=ALL),
    row("cartesian_prod", normal(M), normal(K), dtypes=ALL),
    row("block_diag", normal(M, K), normal(K), dtypes=ALL),
    row("kron", normal(SIDE, SIDE), normal(H, W), dtypes=ALL),
    row("diff", normal(M, K), dtypes=ALL),
    row("diff", normal(M, K), 2, 0, normal(1, K), dtypes=NUMBERS, tolerance=4),
    # Diagonals.
    row("tril", normal(M, K), 1, dtypes=ALL),
    row("triu", normal(), -1, dtypes=ALL),
    row("diag", normal(M), 1, dtypes=ALL),
    row("diag", normal(M, K), -1, dtypes=ALL),
    row("diag_embed", normal(N, C, H), dtypes=ALL),
    row("diagflat", normal(H, W), dtypes=ALL),
    row("trace", normal(M, K), dtypes=("float32", "float64", *INTEGERS)),
    row("Tensor.fill_diagonal_", normal(M, K), 1, dtypes=ALL),
    row("tril_indices", M, K, 1),
    row("triu_indices", M, K, -1, dtype=DType("int32")),
    # Padding.
    row("F.pad", normal(), (1, 2, -1, 1), value=1, dtypes=ALL),
    row("F.pad", normal(), (1, 2, 2, 1), "reflect", dtypes=NUMBERS),
    row("F.pad", normal(), (1, 2, 2, 1), "replicate", dtypes=NUMBERS),
    row("F.pad", normal(), (1, 2, 2, 1), "circular", dtypes=ALL),
    # Scatters.
    row(
        "scatter_rows",
        normal(MANY, WIDTH),
        index(MANY, below=MANY),
        normal(MANY, WIDTH),
        dtypes=ALL,
        reference=scatter_rows,
        rival=lambda torch, x, i, u: x.index_copy(0, i, u),
    ),
    row(
        "scatter_rows",
        normal(MANY, WIDTH),
        index(MANY, below=MANY),
        normal(MANY, WIDTH),
        False,
        dtypes=ALL,
        reference=scatter_rows,
        rival=lambda torch, x, i, u, _: x.index_fill(0, i, 0).index_add_(0, i, u),
    ),
    *(
        row(
            "scatter_reduce",
            nonzero(M, K),
            1,
            index(M, K, below=K),
            nonzero(M, K),
            reduce,
            dtypes=NUMBERS,
            tolerance=4,
        )
        for reduce in ("sum", "prod", "mean", "amax", "amin")
    ),
    row(
        "index_reduce",
        normal(M, K),
        0,
        index(M, below=M),
        normal(M, K),
        "amax",
        include_self=False,
        dtypes=NUMBERS,
    ),
    row("take", normal(M, K), index(M, K, below=Dim(35, 1_000_000)), dtypes=ALL),
    row("put", normal(M, K), permutation(LONG), normal(LONG), dtypes=ALL),
    row("masked_scatter", normal(M, K), mask(M, K), normal(M, K), dtypes=ALL),
    row("unravel_index", index(M, K, below=24), (2, 3, 4)),
    # Searches and counts.
    row("argwhere", mask(M, K), data_dependent=True),
    row("count_nonzero", normal(), (0, 2), dtypes=ALL, order=0),
    row("searchsorted", ascending(M, K), uniform(M, K, low=0, high=6), dtypes=NUMBERS, order=0),
    row("bucketize", distinct(M, K), ascending(K), right=True, dtypes=NUMBERS, order=0),
    row("isin", ascending(M, K), normal(H), dtypes=NUMBERS, order=0),
    row("unique", normal(M, K), True, True, True, dtypes=ALL, order=0, data_dependent=True),
    row("unique", index(M, K, below=K), data_dependent=True),
    row(
        "unique_consecutive", ascending(M, K), True, True, dtypes=ALL, order=0, data_dependent=True
    ),
    row("bincount", index(LONG, below=K), data_dependent=True),
    row("histc", normal(M, K), 8, -2, 2, dtypes=("float32", "float64"), order=0),
    # Embeddings.
    row("F.embedding", index(N, Dim(3, 256), below=MANY), normal(MANY, WIDTH), dtypes=ALL),
    row("embedding", normal(MANY, WIDTH), index(N, Dim(3, 256), below=MANY)),
    # PyTorch's has no second derivative.
    row(
        "F.embedding_bag", index(Dim(2, 256), Dim(3, 16), below=MANY), normal(MANY, WIDTH), order=1
    ),
    # Samplers.
    row("multinomial", unit(M, K), 1, random=True, order=0),
    row("multinomial", unit(M, K), 3, random=True, order=0),
    row("multinomial", unit(M, K), K, True, random=True, order=0),
    row("poisson", positive(), random=True, order=0),
    row("Tensor.exponential_", normal(), random=True, order=0),
    row("Tensor.geometric_", normal(), 0.3, random=True, order=0, dtypes=NUMBERS),
    row("Tensor.cauchy_", normal(), random=True, order=0),
    row("Tensor.log_normal_", normal(), random=True, order=0),
    row("alpha_dropout F.alpha_dropout", normal(), 0.3, True, random=True),
    row("feature_alpha_dropout F.feature_alpha_dropout", normal(), 0.3, True, random=True),
]
