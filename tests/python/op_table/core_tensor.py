"""Creation, conversion, views, joins and indexing."""

import numpy as np

from op_table import (
    ALL,
    NUMBERS,
    C,
    Dim,
    DType,
    H,
    K,
    M,
    N,
    W,
    index,
    mask,
    normal,
    permutation,
    positive,
    row,
    unit,
)

MANY = Dim(35, 1_000_000)
# Views do not look at values, so a few dtypes are enough.
FEW = ("float32", "float64", "int8")
ONE = ("float32",)


def assigned(fw, x, where, values):
    x = x.clone()
    x[where] = values
    return x


def in_blocks(x):
    """The memory of an NC1HWC0 tensor."""
    n, channels, h, w = x.shape
    padded = np.pad(x, ((0, 0), (0, -channels % 16), (0, 0), (0, 0)))
    return padded.reshape(n, -1, 16, h, w).transpose(0, 1, 3, 4, 2)


def channels_last(torch, x, *_):
    return x.contiguous(memory_format=torch.channels_last)


ROWS = [
    row("zeros", (M, K), dtypes=ONE),
    row("ones", (M, K), dtype=DType("int16"), dtypes=ONE),
    row("full", (M, K), 2.5, dtypes=ONE),
    row("empty", (M, K), call=lambda fw, shape: fw.empty(shape).zero_(), dtypes=ONE),
    row("eye", M, K, dtypes=ONE),
    row("arange", MANY, dtypes=ONE),
    row("linspace", -1, 2, MANY, dtypes=ONE),
    row("zeros_like", normal(), dtypes=ALL),
    row("ones_like", normal(), dtypes=ALL),
    row("full_like", normal(), 1, dtypes=ALL),
    row("empty_like", normal(), call=lambda fw, x: fw.empty_like(x).zero_(), dtypes=ALL),
    row("Tensor.new_zeros", normal(2), (M, K), dtypes=FEW),
    row("Tensor.new_ones", normal(2), (M, K), dtypes=FEW),
    row("Tensor.new_full", normal(2), (M, K), 3, dtypes=FEW),
    row("Tensor.new_empty", normal(), call=lambda fw, x: x.new_empty(x.shape).zero_(), dtypes=FEW),
    row("Tensor.fill_", normal(), 1, dtypes=ALL),
    row("Tensor.zero_", normal(), dtypes=ALL),
    row("Tensor.copy_", normal(), normal(C, 1, W), dtypes=ALL),
    row("rand", (M, K), random=True, dtypes=ONE),
    row("randn", (M, K), random=True, dtypes=ONE),
    row("randint", 10, (M, K), random=True, dtypes=ONE),
    row("randperm", MANY, random=True, dtypes=ONE),
    row("rand_like", normal(), random=True),
    row("randn_like", normal(), random=True),
    row("randint_like", normal(), 10, random=True, dtypes=NUMBERS),
    # These two have in-place namesakes with other arguments. A draw has no gradient.
    row("normal", normal(), positive(), random=True, order=0, skip="inplace"),
    row("bernoulli", unit(), random=True, order=0, skip="inplace"),
    row("Tensor.normal_", normal(), 1, 2, random=True),
    row("Tensor.bernoulli_", normal(), 0.3, random=True, dtypes=ALL),
    row("Tensor.uniform_", normal(), -1, 2, random=True),
    row("Tensor.random_", normal(), 0, 10, random=True, dtypes=NUMBERS),
    row("clone", normal(), dtypes=ALL),
    row("detach", normal(), dtypes=FEW, order=0),
    row("Tensor.contiguous", normal(M, K), call=lambda fw, x: x.t().contiguous(), dtypes=ALL),
    *(
        row(
            "format_cast", normal(), name, reference=lambda x, _: x, rival=channels_last, dtypes=ALL
        )
        for name in ("NHWC", "NC1HWC0")
    ),
    row(
        "packed_storage",
        normal(N, Dim(18, 64), H, W),
        call=lambda fw, x: fw.packed_storage(fw.format_cast(x, "NC1HWC0")),
        reference=in_blocks,
        dtypes=FEW,
        order=0,
    ),
    # These lay a shape over memory, so they start from a row-major copy.
    row(
        "Tensor.resize_",
        normal(M, K),
        call=lambda fw, x: x.flatten().clone().resize_(2, 3),
        order=0,
    ),
    row(
        "Tensor.resize_as_",
        normal(M, K),
        normal(K, M),
        call=lambda fw, x, y: x.flatten().clone().resize_as_(y),
        order=0,
    ),
    row("Tensor.to", normal(), DType("float64"), dtypes=ALL),
    row("Tensor.type_as", normal(), normal(1, dtype="float64", grad=False), dtypes=ALL),
    row("Tensor.double", normal()),
    # Finite differences need float64 throughout.
    *(row(f"Tensor.{name}", normal(), dtypes=ALL, order=0) for name in ("float", "half")),
    # NumPy has no bfloat16.
    row("Tensor.bfloat16", normal(), call=lambda fw, x: x.bfloat16().float(), order=0),
    *(
        row(f"Tensor.{name}", positive(), dtypes=ALL)
        for name in ("long", "int", "short", "char", "byte", "bool")
    ),
    row("reshape", normal(), (N, -1), dtypes=FEW),
    row("Tensor.reshape_as", normal(M, K), normal(K, M, grad=False), dtypes=FEW),
    row("Tensor.view", normal(M, K), (M, 1, K), dtypes=FEW),
    row("Tensor.view_as", normal(M, K), normal(1, M, K, grad=False), dtypes=FEW),
    row("flatten", normal(), 1, dtypes=FEW),
    row("unflatten", normal(), 3, (2, -1), dtypes=FEW),
    row("squeeze", normal(M, 1, K), 1, dtypes=FEW),
    row("unsqueeze", normal(M, K), 1, dtypes=FEW),
    row("permute", normal(), (2, 0, 3, 1), dtypes=FEW),
    row("transpose swapdims", normal(), 1, 3, dtypes=FEW),
    row("movedim moveaxis", normal(), 1, -1, dtypes=FEW),
    row("t", normal(M, K), dtypes=FEW),
    row("Tensor.T Tensor.mT", normal(M, K), call=lambda fw, x: (x.T, x.mT), dtypes=FEW),
    row("Tensor.expand", normal(M, 1), (M, K), dtypes=FEW),
    row("Tensor.expand_as", normal(K), normal(M, K, grad=False), dtypes=FEW),
    row("broadcast_to", normal(C, 1, W), (N, C, H, W), dtypes=FEW),
    row("select", normal(), 1, 2, dtypes=FEW),
    row("narrow", normal(), 3, 1, 4, dtypes=FEW),
    row("split", normal(), Dim(2, 16), 1, dtypes=FEW),
    row("split_with_sizes", normal(), (1, Dim(2, 63)), 1, dtypes=FEW),
    row("chunk", normal(), 2, -1, dtypes=FEW),
    row("unbind", normal(), dtypes=FEW),
    row("flip", normal(), (1, 3), dtypes=ALL),
    row("cat concat", [normal(), normal()], dim=1, dtypes=ALL),
    row("stack", [normal(M, K), normal(M, K)], dtypes=ALL),
    row("stack", [normal(M, K), normal(M, K)], -1, dtypes=FEW),
    row("Tensor.__getitem__", normal(), call=lambda fw, x: x[1, ..., None, 1::2], dtypes=FEW),
    row("Tensor.__getitem__", normal(M, K), index(M, below=M), dtypes=ALL),
    row("Tensor.__getitem__", normal(M, K), (index(M, K, below=M), index(M, K, below=K))),
    row("Tensor.__getitem__", normal(), mask(), data_dependent=True),
    row("Tensor.__setitem__", normal(M, K), permutation(M), normal(M, K), call=assigned),
    row("Tensor.__setitem__", normal(), mask(), 2, call=assigned, dtypes=ALL),
    row("index_select", normal(M, K), 0, index(M, below=M), dtypes=ALL),
    row("index_select", normal(M, K), 1, index(K, below=K)),
    row("index_add", normal(M, K), 0, index(M, below=M), normal(M, K), dtypes=NUMBERS),
    row("index_copy", normal(M, K), 1, permutation(K), normal(M, K), dtypes=ALL),
    row("index_fill", normal(M, K), 0, index(Dim(2, 500), below=M), 1, dtypes=ALL),
    row("index_put", normal(M, K), (index(M, below=M),), normal(M, K), accumulate=True),
    row("gather", normal(M, K), 1, index(M, K, below=K), dtypes=ALL),
    row("take_along_dim", normal(M, K), index(M, K, below=M), 0),
    row("scatter", normal(M, K), 1, permutation(M, K), normal(M, K), dtypes=ALL),
    row("scatter_add", normal(M, K), 1, index(M, K, below=K), normal(M, K), dtypes=NUMBERS),
    row("masked_select", normal(), mask(), dtypes=ALL, data_dependent=True),
    row("nonzero", normal(), dtypes=ALL, data_dependent=True),
]
