"""Special functions, activations, and the arithmetic beyond core_pointwise.py."""

import operator

from op_table import (
    ALL,
    INTEGERS,
    NUMBERS,
    C,
    Dim,
    K,
    M,
    nonzero,
    normal,
    positive,
    row,
    uniform,
    unit,
)


def shift_rows(name):
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    counts = uniform(low=0, high=9)
    return [
        row(f"Tensor.__{name}__", normal(), 2, dtypes=("int32",)),
        row(f"Tensor.__r{name}__", counts, call=lambda fw, x: plain(77, x), dtypes=("int32",)),
        row(
            f"Tensor.__i{name}__",
            normal(),
            counts,
            call=lambda fw, x, y: augmented(x.clone(), y),
            dtypes=("int64",),
        ),
    ]


ROWS = [
    *(
        row(names, normal(), dtypes=ALL)
        for names in (
            *("atan arctan", "sinh", "cosh", "asinh arcsinh", "exp2 special.exp2"),
            *("erfc special.erfc", "sinc special.sinc", "deg2rad", "rad2deg", "nan_to_num"),
            *("signbit", "isposinf", "isneginf"),
        )
    ),
    *(
        row(names, unit())
        for names in (
            *("tan", "asin arcsin", "acos arccos", "atanh arctanh", "erfinv special.erfinv"),
            *("logit special.logit", "special.ndtri", "special.log1p"),
        )
    ),
    *(
        row(names, positive(), dtypes=NUMBERS)
        for names in (
            "log10",
            "lgamma special.gammaln",
            "digamma special.digamma special.psi",
            "special.entr",
        )
    ),
    *(
        row(names, normal())
        for names in (
            "frac",
            "positive",
            "special.erf",
            "special.expit",
            "special.expm1",
            "special.ndtr",
            "special.round",
        )
    ),
    row("acosh arccosh", uniform(low=1.5, high=5)),
    row("logit", unit(), 0.25),
    # The methods take `n` second.
    row("polygamma special.polygamma", 3, positive(), skip=("method", "inplace")),
    row("Tensor.polygamma", positive(), 2),
    *(row(f"special.{name}", normal(M, K), 1) for name in ("softmax", "log_softmax", "logsumexp")),
    *(row(name, normal(), normal()) for name in ("hypot", "logaddexp", "logaddexp2")),
    *(
        row(name, normal(), normal(), dtypes=NUMBERS)
        for name in ("atan2 arctan2", "copysign", "fmax", "fmin", "rsub")
    ),
    row("heaviside", normal(), normal(), dtypes=ALL, order=0),
    row("ldexp", normal(), uniform(low=-5, high=5, dtype="int32")),
    row("xlogy special.xlogy", normal(), positive(), dtypes=NUMBERS),
    row("special.xlog1py", normal(), positive()),
    row("float_power", positive(), normal(), dtypes=("float64",)),
    *(row(name, normal(), nonzero(), dtypes=INTEGERS) for name in ("gcd", "lcm")),
    *(
        row(f"bitwise_{side}_shift", normal(), uniform(low=0, high=9), dtypes=INTEGERS)
        for side in ("left", "right")
    ),
    *shift_rows("lshift"),
    *shift_rows("rshift"),
    row("logspace", -2, 2, Dim(9, 1_000_000)),
    row("Tensor.new_tensor", normal(3), [1, 2], dtypes=ALL, order=0, bench=False),
    row("Tensor.type", normal(), call=lambda fw, x: x.type(fw.float64)),
    *(
        row(names, uniform(low=-7, high=7))
        for names in (
            *("F.relu6", "F.hardtanh", "F.selu selu", "F.mish", "F.hardsigmoid", "F.hardswish"),
            *("F.softplus", "F.softsign", "F.logsigmoid", "F.hardshrink hardshrink"),
            *("F.softshrink", "F.tanhshrink", "F.rrelu rrelu", "F.glu"),
        )
    ),
    row("F.elu", normal(), 0.5),
    row("F.celu celu", normal(), 0.5),
    row("F.threshold threshold", normal(), 0.25, -2),
    row("F.prelu prelu", normal(), normal(C)),
    row("F.softmin", normal(M, K), 1),
    row("F.gumbel_softmax", normal(M, K), random=True),
]
