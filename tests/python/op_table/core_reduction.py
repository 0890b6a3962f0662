"""Reductions, softmax and matrix products."""

from op_table import ALL, NUMBERS, Dim, K, M, N, distinct, mask, normal, row, uniform

# Two matrices of this size have a product that takes about as long as other rows do.
S = Dim(4, 256)

ROWS = [
    row("sum", normal(), dtypes=ALL),
    row("sum", normal(M, K), 0, keepdim=True, dtypes=ALL),
    row("sum", normal(M, K), 1),
    row("mean", normal()),
    row("mean", normal(), (2, 3)),
    row("prod", uniform(M, K, low=0.9, high=1.1), 1, dtypes=ALL),
    row("amax", distinct(), (0, 2), dtypes=ALL),
    row("amin", distinct(M, K), 1, dtypes=ALL),
    row("max", distinct(), dtypes=ALL),
    row("max", distinct(M, K), 1, dtypes=NUMBERS),
    row("min", distinct(), dtypes=ALL),
    row("min", distinct(M, K), 0, dtypes=NUMBERS),
    row("argmax", distinct(M, K), 1, dtypes=NUMBERS),
    row("argmin", distinct(), dtypes=NUMBERS),
    row("all", mask(M, K), 1, dtypes=("bool",)),
    row("any", normal(M, K), 0, dtypes=ALL),
    row("var", normal(), (0, 2, 3)),
    row("std", normal(M, K), 1),
    row("logsumexp", normal(M, K), 1),
    row("Tensor.sum_to_size", normal(M, K), (1, K)),
    row("softmax F.softmax", normal(M, K), 1),
    row("softmax", normal(), 1),
    row("log_softmax F.log_softmax", normal(M, K), -1),
    row("matmul", normal(N, S, S), normal(S, S), dtypes=NUMBERS),
    row("Tensor.__matmul__", normal(M, K), normal(K, S)),
    row("Tensor.__rmatmul__", normal(K, S), normal(M, K)),
    row("mm", normal(M, K), normal(K, S), dtypes=NUMBERS),
    row("bmm", normal(N, S, S), normal(N, S, S)),
    row("mv", normal(M, K), normal(K)),
    row("dot", normal(Dim(35, 1_000_000)), normal(Dim(35, 1_000_000))),
    row("outer ger", normal(M), normal(K), dtypes=ALL),
    row("addmm", normal(M, S), normal(M, K), normal(K, S), beta=0.5, alpha=2),
    row("baddbmm", normal(N, S, S), normal(N, S, S), normal(N, S, S), alpha=2),
]
