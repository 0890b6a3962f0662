"""Sorts, scans, statistics, norms, contractions and the losses beyond the core's."""

from math import inf

import numpy as np

from op_table import (
    ALL,
    NUMBERS,
    Dim,
    K,
    M,
    N,
    custom,
    distinct,
    index,
    nonzero,
    normal,
    positive,
    row,
    uniform,
    unit,
)

S = Dim(4, 256)
LONG = Dim(35, 1_000_000)
WIDE = ("float32", "float64")


def signs(*shape):
    return custom(*shape, values=lambda rng, shape: rng.choice([-1, 1], shape), grad=False)


def spread_lines(rng, shape):
    """Rows that suit a mode: one value twice, and the others once."""
    values = rng.random(shape).argsort(-1)
    return np.minimum(values, shape[-1] - 2)


def ctc(fw, scores, labels):
    steps, samples, _ = scores.shape
    lengths = [steps] * samples, [labels.shape[1]] * samples
    return fw.nn.functional.ctc_loss(scores.log_softmax(2), labels + 1, *lengths)


ROWS = [
    row("sort", distinct(M, K), dtypes=NUMBERS),
    row("sort", distinct(M, K), dim=0, descending=True, stable=True, dtypes=ALL),
    row("sort", distinct(LONG)),
    row("argsort", normal(M, K), dim=1, stable=True, dtypes=ALL),
    row("msort", distinct(M, K), dtypes=ALL),
    row("topk", distinct(M, K), 3, dtypes=NUMBERS),
    row("topk", distinct(M, K), Dim(4, 300), 0, largest=False),
    row("topk", distinct(LONG), 5),
    row("kthvalue", distinct(M, K), Dim(3, 400), dtypes=NUMBERS),
    row("median", distinct(), dtypes=NUMBERS),
    row("median", distinct(M, K), 0, keepdim=True, dtypes=NUMBERS),
    row("nanmedian", distinct(M, K), 1, dtypes=NUMBERS),
    # Any nudge breaks the tie that makes a mode, so test_sort.py checks its gradient.
    row("mode", custom(M, K, values=spread_lines), dtypes=NUMBERS, order=0),
    row("quantile", distinct(M, K), 0.3, 1, dtypes=WIDE),
    row("nanquantile", distinct(M, K), unit(3), 0, dtypes=WIDE),
    row("cumsum", normal(M, K), 1, dtypes=NUMBERS),
    row("cumsum", normal(), 1, dtypes=NUMBERS),
    row("cumsum", normal(LONG), 0),
    row("cumprod", uniform(M, K, low=0.9, high=1.1), 1, dtypes=NUMBERS),
    row("cumprod", uniform(M, K, low=0.9, high=1.1), 0),
    row("logcumsumexp", normal(M, K), 1),
    row("cummax", distinct(M, K), 1, dtypes=ALL),
    row("cummin", distinct(M, K), 0, dtypes=ALL),
    row("nansum", normal(M, K), 1, dtypes=ALL),
    row("nanmean", normal(), (0, 2), keepdim=True),
    row("aminmax", distinct(M, K), dim=1, dtypes=ALL),
    row("aminmax", distinct(), dtypes=ALL),
    row("var_mean", normal(M, K), 1),
    row("std_mean", normal(M, K), 0, correction=0, keepdim=True),
    row("cov", normal(S, Dim(9, 4096))),
    row("corrcoef", normal(S, Dim(9, 4096))),
    row("norm", normal()),
    row("norm", nonzero(M, K), 1, 0),
    row("linalg.norm", normal(M, K), dim=1),
    row("linalg.vector_norm", nonzero(M, K), 3, 1),
    row("linalg.vector_norm", normal(), inf),
    row("linalg.matrix_norm", normal()),
    row("linalg.matrix_norm", nonzero(), 1),
    row("dist", normal(), normal()),
    row("cdist", normal(M, Dim(3, 64)), normal(K, Dim(3, 64)), dtypes=WIDE),
    row("cdist", normal(S, Dim(3, 64)), normal(S, Dim(3, 64)), 1, dtypes=WIDE),
    *(
        row("pdist F.pdist", normal(Dim(5, 1400), Dim(19, 64)), p)
        for p in (0.0, 0.5, 1.0, 2.0, 3.0, inf)
    ),
    row("renorm", normal(M, K), 2, 0, 2.0),
    row("F.normalize", normal(M, K)),
    row("cosine_similarity F.cosine_similarity", normal(M, K), normal(M, K)),
    row("pairwise_distance F.pairwise_distance", normal(M, K), normal(M, K)),
    row("einsum", "bij,bkj->bik", normal(N, S, S), normal(N, S, S), dtypes=NUMBERS),
    row("einsum", "ij,ij->i", normal(M, K), normal(M, K)),
    row("einsum", "ii", normal(M, M)),
    row("tensordot", normal(S, N, S), normal(N, S, S), dtypes=NUMBERS),
    row("inner", normal(M, K), normal(S, K), dtypes=NUMBERS),
    row("cross", normal(Dim(5, 333_333), 3), normal(Dim(5, 333_333), 3), 1, dtypes=NUMBERS),
    row("linalg.cross", normal(Dim(5, 333_333), 3), normal(1, 3)),
    row("linalg.vecdot", normal(M, K), normal(M, K)),
    row("linalg.matmul", normal(M, K), normal(K, S)),
    row("linalg.multi_dot", [normal(M, K), normal(K, S), normal(S, N)]),
    row("matrix_power linalg.matrix_power", unit(N, S, S), 3),
    row("addmv", normal(M), normal(M, K), normal(K), beta=2, alpha=3, dtypes=NUMBERS),
    row("addr", normal(M, K), normal(M), normal(K), beta=2, alpha=3, dtypes=NUMBERS),
    row("addbmm", normal(S, S), normal(N, S, S), normal(N, S, S), beta=0.5),
    row("bilinear F.bilinear", normal(M, N), normal(M, S), normal(3, N, S), normal(3)),
    row("F.smooth_l1_loss", normal(), normal(), beta=0.5),
    row("F.huber_loss", normal(), normal(), "none", 0.7),
    row("F.kl_div", normal(M, K), unit(M, K), reduction="batchmean"),
    row("F.poisson_nll_loss", normal(), positive(), full=True),
    row("F.gaussian_nll_loss", normal(), normal(), positive()),
    row(
        "F.ctc_loss",
        normal(S, N, Dim(5, 256)),
        index(N, Dim(2, 40), below=4),
        call=ctc,
        dtypes=WIDE,
        order=1,
    ),
    row("F.hinge_embedding_loss", normal(), signs()),
    row("F.margin_ranking_loss", normal(), normal(), signs(), 0.3),
    row("F.soft_margin_loss", normal(), signs()),
    row("F.multilabel_soft_margin_loss", normal(M, K), unit(M, K)),
    row("F.multi_margin_loss", normal(M, K), index(M, below=K), dtypes=WIDE),
    row("F.cosine_embedding_loss", normal(M, K), normal(M, K), signs(M), -0.5),
    row("F.triplet_margin_loss", normal(M, K), normal(M, K), normal(M, K)),
]
