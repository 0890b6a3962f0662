"""The ranges of the dtypes."""

from __future__ import annotations

import math

from plait import _C

# The bits of the mantissa, and the largest exponent.
_FLOAT_FORMATS = {
    _C.float8_e4m3fn: (3, 7),
    _C.float8_e5m2: (2, 15),
    _C.float16: (10, 15),
    _C.bfloat16: (7, 127),
    _C.float32: (23, 127),
    _C.float64: (52, 1023),
}


class _Info:
    def __init__(self, dtype: _C.dtype) -> None:
        self.bits = 8 * dtype.itemsize
        self.dtype = str(dtype).partition(".")[2]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Info) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)


class finfo(_Info):
    """The range and precision of a floating-point dtype, or of the parts of a complex one."""

    __module__ = "plait"

    def __init__(self, type: _C.dtype | type[complex] | None = None) -> None:
        dtype = _C.get_default_dtype() if type is None else type
        if dtype is float or dtype is complex:
            dtype = _C.float64
        if isinstance(dtype, _C.dtype):
            dtype = dtype.to_real()
        if not isinstance(dtype, _C.dtype) or dtype not in _FLOAT_FORMATS:
            raise TypeError(f"finfo: expected a floating-point dtype, but got {type!r}")
        super().__init__(dtype)
        mantissa, exponent = _FLOAT_FORMATS[dtype]
        self.eps = math.ldexp(1, -mantissa)
        self.max = math.ldexp(2 - self.eps, exponent)
        if dtype is _C.float8_e4m3fn:
            # It has no infinity, and uses the top exponent for numbers and one NaN.
            self.max = 448.0
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - exponent)
        self.resolution = 10.0 ** -int(mantissa * math.log10(2))

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        fields = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"finfo({fields}, dtype={self.dtype})"


class iinfo(_Info):
    """The range of an integer dtype."""

    __module__ = "plait"

    def __init__(self, type: _C.dtype | type[int]) -> None:
        dtype = _C.int64 if type is int else type
        if not isinstance(dtype, _C.dtype) or dtype.to_real().is_floating_point or dtype is _C.bool:
            raise TypeError(f"iinfo: expected an integer dtype, but got {type!r}")
        super().__init__(dtype)
        self.min = -(1 << (self.bits - 1)) if dtype.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min:g}, max={self.max:g}, dtype={self.dtype})"
