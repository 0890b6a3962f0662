"""Random tensors for tests."""

import math
from collections.abc import Sequence

from plait import _C
from plait._C import Tensor

# The least normal number of each floating-point dtype, and the greatest finite one.
_FLOAT_LIMITS = {
    _C.float16: (2.0**-14, 65504.0),
    _C.bfloat16: (2.0**-126, (2 - 2.0**-7) * 2.0**127),
    _C.float32: (2.0**-126, (2 - 2.0**-23) * 2.0**127),
    _C.float64: (2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
}

# The least value of each other dtype, and the bound that its values stay below.
_INTEGER_LIMITS = {
    _C.bool: (0, 2),
    _C.uint8: (0, 2**8),
    _C.uint16: (0, 2**16),
    _C.uint32: (0, 2**32),
    _C.uint64: (0, 2**63 - 1),
    _C.int8: (-(2**7), 2**7),
    _C.int16: (-(2**15), 2**15),
    _C.int32: (-(2**31), 2**31),
    _C.int64: (-(2**63), 2**63 - 1),
}


def make_tensor(
    *shape: int | Sequence[int],
    dtype: _C.dtype,
    device: str | _C.device,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: _C.memory_format | None = None,
) -> Tensor:
    """Uniform values from `low` up to `high`, both clamped to what the dtype holds.

    They default to -9 and 9, or 10 for integers. `exclude_zero` replaces zeros by the least
    positive normal value.
    """
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: expected noncontiguous or memory_format, but got both")
    floating = dtype.to_real() in _FLOAT_LIMITS
    if requires_grad and not floating:
        raise ValueError(f"make_tensor: requires_grad needs a floating dtype, but got {dtype}")
    low = -9 if low is None else low
    high = (9 if floating else 10) if high is None else high
    if not (low <= high if floating else low < high):
        raise ValueError(f"make_tensor: expected low below high, but got {low} and {high}")

    least: float
    bound: float
    if floating:
        smallest, bound = _FLOAT_LIMITS[dtype.to_real()]
        least = -bound
    else:
        smallest = 1
        least, bound = _INTEGER_LIMITS[dtype]
    if high < least or low >= bound:
        raise ValueError(f"make_tensor: {dtype} holds no value from {low} up to {high}")
    low, high = max(low, least), min(high, bound)

    result = _C.empty(*(shape or [()]), dtype=dtype, device=device)
    if floating:
        # Halved, since the width of the whole range would overflow.
        result.uniform_(low / 2, high / 2).mul_(2)
    else:
        result.random_(math.ceil(low), math.ceil(high))
    if exclude_zero:
        result.masked_fill_(result == 0, smallest)
    if noncontiguous and result.numel() > 1:
        result = _C.stack([result, result], -1).select(-1, 0).detach()
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    return result.requires_grad_(requires_grad)
