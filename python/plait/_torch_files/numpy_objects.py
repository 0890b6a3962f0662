"""What the globals in NumPy's pickles stand for."""

from typing import Any

import numpy as np

from plait._checkpoint_types import arrays
from plait._checkpoint_types.standard import checked
from plait._torch_files.unpickle import Class, Pending, Refused


def as_bytes(data: object = "", encoding: object = "latin1") -> bytes:
    """Protocol 2 spells bytes as text, and Python 2's strings arrive as text too."""
    if encoding not in ("latin1", "latin-1"):
        raise Refused("it asks for an encoding other than latin1")
    return data if isinstance(data, bytes) else checked(data, str).encode("latin1")


def _dtype(code: object, *_flags: object) -> Pending:
    def finish(state: Any) -> np.dtype[Any]:
        _version, order, *fields = checked(state, tuple)
        if any(part is not None for part in fields[:3]):
            raise Refused("it has an array with fields")
        unit = ""
        if checked(code, str)[0] in "Mm":
            name, count, *_ = checked(fields[6][1], tuple)
            unit = "" if name == b"generic" else f"[{checked(count, int)}{bytes.decode(name)}]"
        return arrays.dtype_of(f"{checked(order, str)}{code}{unit}")

    return Pending(finish)


def _from_buffer(data: Any, dtype: object, shape: object, order: Any, axes: Any = None) -> Any:
    values = bytearray(data if isinstance(data, bytearray) else as_bytes(data))
    if axes is None:
        return arrays.array_of_bytes(values, checked(dtype, np.dtype), shape, order)
    dense = arrays.array_of_bytes(values, checked(dtype, np.dtype), shape)
    return dense.transpose(checked(axes, tuple))


def _array(state: Any) -> Any:
    _version, shape, dtype, is_fortran, data = checked(state, tuple)
    if checked(dtype, np.dtype).kind == "O":
        return arrays.array_of_objects(data, shape)
    return _from_buffer(data, dtype, shape, "F" if checked(is_fortran, int) else "C")


def _scalar(dtype: Any, data: object) -> Any:
    if checked(dtype, np.dtype).itemsize == 0:
        return dtype.type()
    return _from_buffer(data, dtype, (), "C")[()]


def _bit_generator(state: Any) -> Any:
    # NumPy 1 has no seed sequence beside the state.
    return arrays.bit_generator(*state) if type(state) is tuple else arrays.bit_generator(state)


def _generator(bits: Any, *_constructor: object) -> Any:
    if isinstance(bits, np.random.BitGenerator):
        return np.random.Generator(bits)
    return Pending(lambda state: np.random.Generator(_bit_generator(state)))


def _seed_sequence(state: Any) -> Any:
    entropy, spawned, _pool, pool_size, spawn_key = checked(state, tuple)
    return arrays.seed_sequence(entropy, spawn_key, pool_size, spawned)


GLOBALS: dict[str, Any] = {
    "_codecs.encode": as_bytes,
    "builtins.bytes": as_bytes,
    "numpy.ndarray": Class(),
    "numpy.dtype": _dtype,
    "numpy.random._pickle.__bit_generator_ctor": lambda *_: Pending(_bit_generator),
    "numpy.random._pickle.__generator_ctor": _generator,
    "numpy.random._pickle.__randomstate_ctor": lambda *_: Pending(arrays.random_state),
    "numpy.random.bit_generator.SeedSequence": Class(),
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence": lambda *_: Pending(_seed_sequence),
    **{
        f"numpy.random._{name.lower().removesuffix('dxsm')}.{name}": Class()
        for name in arrays.BIT_GENERATORS
    },
}
for _core in ("numpy.core", "numpy._core"):
    GLOBALS[f"{_core}.multiarray._reconstruct"] = lambda *_: Pending(_array)
    GLOBALS[f"{_core}.multiarray.scalar"] = _scalar
    GLOBALS[f"{_core}.numeric._frombuffer"] = _from_buffer
