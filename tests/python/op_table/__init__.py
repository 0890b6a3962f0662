"""One row for each op. test_op_table.py checks the rows and benchmarks/ops.py times them.

Each module of this package has a list `ROWS`; see core_reduction.py. A row is a call:

    row("cumsum", normal(), 1)
    row("gather", normal(M, K), 1, index(M, K, below=K), dtypes=ALL)
    row("cat concat", [normal(), normal()], dim=1, dtypes=ALL)
    row("F.layer_norm", normal(M, K), (K,), normal(K), normal(K))
    row("Tensor.__getitem__", normal(M, K), index(M, below=M), call=lambda fw, x, i: x[i])
    row("nonzero", mask(), dtypes=ALL, data_dependent=True)
    row("randn", (M, K), random=True)

The first argument names the op: `name`, `F.name`, `linalg.name`, `special.name` or `Tensor.name`.
Further names, after spaces, are aliases. A plain name also covers the method of that name, and any
name covers its in-place form. The row checks the aliases, the method, the in-place form and `out=`
wherever plait has them, and requires those that PyTorch has. With `call`, names only say what the
row covers.

The other arguments go to the op. Inputs such as `normal()` become tensors, and a `Dim` becomes an
integer, also inside lists, tuples and keywords. `DType("int64")` is the framework's dtype.

A `Dim` has a small size for tests and a large one for the benchmark, where the largest tensor
should have about a million elements. Plain integers stay as they are. An input without a shape is
(N, C, H, W); `normal(())` has no dimensions.

These keywords belong to the row:

    dtypes          What the value inputs are cast to, in turn. FLOATS by default. Inputs with a
                    dtype of their own (`index`, `mask`, `dtype=`) keep it.
    call            `lambda fw, *arguments: ...`, for what a name cannot express. `fw` is plait or
                    torch.
    reference       For plait's own ops: a NumPy function of the same arguments. Otherwise PyTorch.
    rival           For plait's own ops: `lambda torch, *arguments: ...`, the benchmark's opponent.
    order           How many derivatives to check: 2 by default, 0 if there is no gradient.
    tolerance       A factor on the default tolerances, for long sums and the like.
    random          Values are not compared with the reference; a seed must reproduce them.
    data_dependent  The result's shape depends on values, so it cannot run on `meta` or in a graph.
    skip            Names of checks that cannot apply, such as "inplace" when that name has
                    another meaning: "method", or see `plait.testing.CHECKS`. Say why in a comment.
    bench           False if there is nothing to time at a million elements.
"""

import importlib
import pkgutil

from op_table._inputs import (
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
    uniform,
    unit,
)
from op_table._row import Row, row

FLOATS = ("float32", "float64", "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
BITS = (*INTEGERS, "bool")
NUMBERS = (*FLOATS, *INTEGERS)
ALL = (*NUMBERS, "bool")

__all__ = [
    "ALL",
    "BITS",
    "COMPLEX",
    "FLOATS",
    "INTEGERS",
    "NUMBERS",
    "C",
    "DType",
    "Dim",
    "H",
    "K",
    "M",
    "N",
    "Row",
    "W",
    "all_rows",
    "custom",
    "distinct",
    "index",
    "mask",
    "nonzero",
    "normal",
    "permutation",
    "positive",
    "row",
    "uniform",
    "unit",
]


def all_rows():
    """Every row, by a label such as `stats:sort` or `stats:sort#2`."""
    rows = {}
    for module in pkgutil.iter_modules(__path__):
        if module.name.startswith("_"):
            continue
        counts = {}
        for entry in importlib.import_module(f"{__name__}.{module.name}").ROWS:
            name = entry.names[0]
            counts[name] = count = counts.get(name, 0) + 1
            rows[f"{module.name}:{name}" + (f"#{count}" if count > 1 else "")] = entry
    return rows
