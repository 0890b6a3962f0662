"""Arithmetic, comparisons, elementary functions and Python's operators."""

import operator

from op_table import (
    ALL,
    BITS,
    FLOATS,
    NUMBERS,
    C,
    W,
    mask,
    nonzero,
    normal,
    positive,
    row,
    unit,
)

SIGNED = (*FLOATS, "int64", "int8")


def operator_rows(name, second, **options):
    """The operator with a tensor, with a number on its left, and as an augmented assignment."""
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    return [
        row(f"Tensor.__{name}__", positive(), second, **options),
        row(f"Tensor.__r{name}__", second, call=lambda fw, x: plain(3, x), **options),
        row(
            f"Tensor.__i{name}__",
            positive(),
            second,
            call=lambda fw, x, y: augmented(x.clone(), y),
            **options,
        ),
    ]


ROWS = [
    row("add", normal(), normal(), dtypes=ALL),
    row("add", normal(), normal(C, 1, 1), alpha=2),
    row("sub subtract", normal(), normal(W), dtypes=NUMBERS),
    row("mul multiply", normal(), normal(), dtypes=ALL),
    row("mul", normal(), 2.5, dtypes=ALL),
    row("div divide true_divide", normal(), nonzero(), dtypes=NUMBERS),
    row("div", normal(), nonzero(), rounding_mode="trunc", dtypes=("float32", "float64", "int32")),
    row("floor_divide", normal(), nonzero(), dtypes=NUMBERS),
    row("remainder", normal(), nonzero(), dtypes=NUMBERS),
    row("fmod", normal(), nonzero(), dtypes=NUMBERS),
    row("pow", positive(), positive(), dtypes=NUMBERS),
    row("pow", normal(), 3, dtypes=NUMBERS),
    row("maximum", normal(), normal(), dtypes=ALL),
    row("minimum", normal(), normal(), dtypes=ALL),
    row("clamp clip", normal(), -1, 1, dtypes=SIGNED),
    row("clamp_min", normal(), 0, dtypes=NUMBERS),
    row("clamp_max", normal(), normal(), dtypes=NUMBERS),
    row("lerp", normal(), normal(), unit()),
    row("addcmul", normal(), normal(), normal(), value=2, dtypes=NUMBERS),
    row("addcdiv", normal(), normal(), nonzero(), value=2),
    # The method takes the condition second.
    row("where", mask(), normal(), normal(), dtypes=ALL, skip="method"),
    row("Tensor.where", normal(), mask(), normal()),
    row("masked_fill", normal(), mask(), 2, dtypes=ALL),
    *(
        row(names, normal(), dtypes=NUMBERS)
        for names in (
            *("neg negative", "abs absolute", "sign", "square", "floor", "ceil", "trunc fix"),
            *("round", "relu F.relu"),
        )
    ),
    *(
        row(names, positive(), dtypes=NUMBERS)
        for names in ("reciprocal", "sqrt", "rsqrt", "log", "log1p", "log2")
    ),
    *(
        row(names, normal(), dtypes=ALL)
        for names in ("exp", "expm1", "sin", "cos", "erf", "tanh F.tanh", "sigmoid F.sigmoid")
    ),
    row("F.silu silu", normal()),
    row("F.leaky_relu leaky_relu", normal(), 0.2),
    row("F.gelu", normal()),
    row("F.gelu", normal(), approximate="tanh"),
    *(
        row(names, normal(), normal(), dtypes=ALL)
        for names in (
            *("lt less", "le less_equal", "gt greater", "ge greater_equal", "eq", "ne not_equal"),
            *("logical_and", "logical_or", "logical_xor"),
        )
    ),
    *(row(name, normal(), dtypes=ALL) for name in ("isnan", "isinf", "isfinite", "logical_not")),
    row("isclose", normal(), normal(), atol=0.5, rtol=0),
    row("allclose", normal(), normal(), atol=100, data_dependent=True),
    row("equal", normal(), call=lambda fw, x: fw.equal(x, x + 0), data_dependent=True),
    row("bitwise_not", normal(), dtypes=BITS),
    *(row(f"bitwise_{name}", normal(), normal(), dtypes=BITS) for name in ("and", "or", "xor")),
    *(
        entry
        for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
        for entry in operator_rows(name, positive(), dtypes=("float32", "float64"))
    ),
    *(
        entry
        for name in ("and", "or", "xor")
        for entry in operator_rows(name, normal(), dtypes=("int32",))
    ),
    *(
        row(f"Tensor.__{name}__", normal(), 0.5, dtypes=("float32", "int64"))
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    ),
    *(row(f"Tensor.__{name}__", normal()) for name in ("neg", "pos", "abs")),
    row("Tensor.__invert__", normal(), dtypes=BITS),
]
