"""Compares tensors, and describes how they differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _C
from plait._C import Tensor

# Relative and absolute, as in PyTorch. Other dtypes compare exactly.
_TOLERANCES = {
    _C.float16: (1e-3, 1e-5),
    _C.bfloat16: (1.6e-2, 1e-5),
    _C.float32: (1.3e-6, 1e-5),
    _C.float64: (1e-7, 1e-7),
}


def to_array(tensor: Tensor) -> NDArray[Any]:
    """A row-major copy. Narrower types become float32, since NumPy lacks most of them."""
    dtype = _C.float32 if tensor.is_floating_point() and tensor.itemsize < 4 else tensor.dtype
    return np.asarray(
        _C.empty(tensor.shape, dtype=dtype, device="cpu").copy_(tensor.detach()).numpy()
    )


def widened(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def describe_mismatch(
    actual: NDArray[Any], expected: NDArray[Any], rtol: float, atol: float, equal_nan: bool
) -> str | None:
    """How two arrays of one shape differ, or None if they are close."""
    close = actual == expected
    if close.all():
        return None
    with np.errstate(all="ignore"):
        if actual.dtype.kind in "fc" or expected.dtype.kind in "fc":
            distance = np.abs(widened(actual) - expected)
        else:
            # Unsigned subtraction is exact where float64 would round and int64 would overflow.
            high, low = np.maximum(actual, expected), np.minimum(actual, expected)
            distance = np.subtract(high, low, dtype=np.uint64, casting="unsafe").astype(np.float64)
        magnitude = np.abs(widened(expected))
        close = close | (np.isfinite(distance) & (distance <= atol + rtol * magnitude))
        if equal_nan:
            close = close | (np.isnan(actual) & np.isnan(expected))
        if close.all():
            return None
        relative = distance / magnitude

    wrong = np.count_nonzero(~close)
    lines = [f"Mismatched elements: {wrong} / {close.size} ({wrong / close.size:.1%})"]
    for kind, errors, allowed in (("absolute", distance, atol), ("relative", relative, rtol)):
        worst = np.unravel_index(np.argmax(np.where(close, -1, errors)), np.shape(close))
        lines.append(
            f"Greatest {kind} difference: {errors[worst]:.6g} at index {tuple(map(int, worst))}, "
            f"{actual[worst]} against {expected[worst]} (up to {allowed:.3g} allowed)"
        )
    return "\n".join(lines)


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The corresponding leaves of two nests of sequences and mappings."""
    where = f" at item {path}" if path else ""
    if all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(
                f"The lengths of the sequences differ{where}: {len(actual)} != {len(expected)}."
            )
        for i, (a, b) in enumerate(zip(actual, expected, strict=True)):
            yield from _pairs(a, b, f"{path}[{i}]")
    elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if unshared := set(actual) ^ set(expected):
            raise AssertionError(
                f"The keys of the mappings differ{where}: {sorted(unshared, key=repr)}."
            )
        for key in expected:
            yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")
    else:
        yield actual, expected, path


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    pair = (actual, expected)
    if all(isinstance(x, (bool, np.bool_)) for x in pair) or all(
        isinstance(x, (int, float, complex, np.number)) and not isinstance(x, bool) for x in pair
    ):
        numbers = (x.item() if isinstance(x, np.generic) else x for x in pair)
        a, b = (_C.tensor(np.array(x)) for x in numbers)
        return a, b
    if allow_subclasses or type(actual) is type(expected):
        if all(isinstance(x, Tensor) for x in pair):
            return pair
        if all(isinstance(x, np.ndarray) for x in pair):
            return _C.tensor(actual), _C.tensor(expected)
    raise TypeError(
        "assert_close: expected two tensors, arrays, numbers, sequences or mappings of one kind, "
        f"but got {type(actual).__name__} and {type(expected).__name__}"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raises AssertionError unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    It takes tensors, NumPy arrays and numbers, and sequences and mappings of them. The default
    tolerances depend on the dtype. Every tensor is strided, so `check_layout` always holds.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: expected both rtol and atol or neither, but got one")

    def difference(a: Tensor, b: Tensor) -> str | None:
        for name, checked, ours, theirs in (
            ("shape", True, tuple(a.shape), tuple(b.shape)),
            ("stride()", check_stride, a.stride(), b.stride()),
            ("device", check_device, a.device, b.device),
            ("dtype", check_dtype, a.dtype, b.dtype),
        ):
            if checked and ours != theirs:
                return f"The values for attribute '{name}' do not match: {ours} != {theirs}."
        if a.is_meta or b.is_meta:
            return None
        if rtol is not None and atol is not None:
            relative, absolute = rtol, atol
        else:
            relative, absolute = map(
                max, *(_TOLERANCES.get(x.dtype.to_real(), (0.0, 0.0)) for x in (a, b))
            )
        mismatch = describe_mismatch(to_array(a), to_array(b), relative, absolute, equal_nan)
        verdict = "close" if relative or absolute else "equal"
        return mismatch and f"Tensor-likes are not {verdict}!\n\n{mismatch}"

    for ours, theirs, path in _pairs(actual, expected, ""):
        if ours is None and theirs is None:
            continue
        if message := difference(*_as_tensors(ours, theirs, allow_subclasses)):
            if path:
                message += f"\n\nThe failure occurred for item {path}"
            raise AssertionError(msg(message) if callable(msg) else msg or message)
