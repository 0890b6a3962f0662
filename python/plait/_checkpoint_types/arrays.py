"""NumPy's arrays, scalars and generators. NumPy trusts their states, so those are checked here."""

import re
import sys
from typing import Any

import numpy as np

from plait import _C
from plait._C import Tensor
from plait._checkpoint_types.standard import DATA_ONLY, Maker, Parts, checked

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_DTYPE_CODE = re.compile(r"[<>|=]?([biufcSU]\d{1,9}|[Mm]8(\[\d{0,9}[A-Za-z]{1,2}\])?|O[48]?)")
_MAX_RANK = 64
#: Seeding takes quadratic time in the pool's size and in the length of a seed.
_MOST_SEED_WORDS = 1024


def dtype_of(code: object) -> np.dtype[Any]:
    if not _DTYPE_CODE.fullmatch(checked(code, str)):
        raise ValueError(f"the dtype {code!r:.100} has fields or is unknown")
    return np.dtype(checked(code, str))


def _shape(sizes: Any) -> tuple[int, ...]:
    if len(checked(sizes, tuple)) > _MAX_RANK or any(checked(n, int) < 0 for n in sizes):
        raise ValueError("an array has a negative size or too many dimensions")
    return tuple(sizes)


def array_of_bytes(data: Any, dtype: np.dtype[Any], shape: object, order: Any = "C") -> np.ndarray:
    """Shares the memory of `data`. NumPy refuses to read objects from it."""
    values = np.frombuffer(data, dtype)
    if dtype.kind == "U" and values.view(dtype.str[0] + "u4").max(initial=0) > sys.maxunicode:
        raise ValueError("an array of text holds a number that is no character")
    return values.reshape(_shape(shape), order=order)


def array_of_objects(items: object, shape: object) -> np.ndarray:
    listed = checked(items, list)
    return np.fromiter(listed, object, len(listed)).reshape(_shape(shape))


def seed_sequence(entropy: Any, spawn_key: Any, pool_size: Any, n_children_spawned: Any) -> Any:
    is_one = isinstance(entropy, int | np.integer)
    for seeds in ([entropy] if is_one else entropy, spawn_key):
        if len(seeds) > _MOST_SEED_WORDS or not all(
            isinstance(seed, int | np.integer) and int(seed).bit_length() <= _MOST_SEED_WORDS
            for seed in seeds
        ):
            raise ValueError("a seed is too long, or no integer")
    if checked(pool_size, int) > _MOST_SEED_WORDS:
        raise ValueError("a seed sequence's pool is too large")
    return np.random.SeedSequence(
        entropy, spawn_key=spawn_key, pool_size=pool_size, n_children_spawned=n_children_spawned
    )


def bit_generator(state: Any, seeds: object = None) -> Any:
    name = checked(state, dict)["bit_generator"]
    if checked(name, str) not in BIT_GENERATORS:
        raise ValueError(f"the bit generator {name!r:.100} is unknown")
    # NumPy would read at these positions, wherever they are.
    if (name == "MT19937" and not 0 <= checked(state["state"]["pos"], int) <= 624) or (
        name == "Philox" and not 0 <= checked(state["buffer_pos"], int) <= 4
    ):
        raise ValueError("a generator's position lies outside its state")
    made = getattr(np.random, name)(seeds and checked(seeds, np.random.SeedSequence))
    made.state = state
    return made


def random_state(state: Any) -> np.random.RandomState:
    made = np.random.RandomState(bit_generator(state))
    made.set_state(state)
    return made


def _is_tensor_dtype(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative


def _array_parts(array: np.ndarray) -> Parts:
    if array.dtype == object:
        return Parts("numpy.ndarray", list(array.flat), array.shape)
    dense = np.require(np.asarray(array), requirements=["C", "A", "W"])
    if _is_tensor_dtype(dense.dtype):
        return Parts("numpy.ndarray", _C.from_numpy(dense))
    data = _C.from_numpy(dense.reshape(-1).view(np.uint8))
    return Parts("numpy.ndarray", data, (dense.dtype.str, dense.shape))


def _scalar_parts(scalar: Any) -> Parts:
    dtype = scalar.dtype
    is_plain = dtype.kind in "SU" or (_is_tensor_dtype(dtype) and dtype != np.uint64)
    is_plain = is_plain or (dtype == np.uint64 and scalar < 2**63)
    return Parts("numpy.generic", scalar.item() if is_plain else scalar.tobytes(), dtype.str)


def _seed_parts(state: dict[str, Any]) -> Parts | str:
    try:
        seed_sequence(**state)
    except ValueError as error:
        return f"it could not be loaded, as {error}"
    return Parts("numpy.random.SeedSequence", state)


def _is_own_bit_generator(obj: object) -> bool:
    return any(type(obj) is getattr(np.random, name) for name in BIT_GENERATORS)


def take_apart(obj: Any) -> Parts | str:
    """The parts, or the reason why there are none."""
    if type(obj) in (np.ndarray, np.memmap) or isinstance(obj, np.generic | np.dtype):
        dtype = obj if isinstance(obj, np.dtype) else obj.dtype
        if not _DTYPE_CODE.fullmatch(dtype.str):
            return f"plait cannot store the dtype {dtype}; save each field, or a list"
        if obj is dtype:
            return Parts("numpy.dtype", dtype.str)
        return _array_parts(obj) if isinstance(obj, np.ndarray) else _scalar_parts(obj)
    if isinstance(obj, np.ndarray):
        return "it is more than an array, so save its parts as plain arrays"
    if type(obj) is np.random.SeedSequence:
        return _seed_parts({"spawn_key": (), **obj.state})
    if type(obj) is np.random.RandomState and _is_own_bit_generator(obj._bit_generator):
        return Parts("numpy.random.RandomState", obj.get_state(legacy=False))
    if type(obj) is np.random.Generator and _is_own_bit_generator(bits := obj.bit_generator):
        return Parts("numpy.random.Generator", bits.state, bits.seed_seq)
    if _is_own_bit_generator(obj):
        return Parts("numpy.random.BitGenerator", obj.state, obj.seed_seq)
    return DATA_ONLY


def _array(value: Any, details: Any) -> np.ndarray:
    if not isinstance(value, Tensor):
        return array_of_objects(value, details)
    if value.dtype == _C.bfloat16 or value.requires_grad or not value.is_contiguous():
        raise ValueError("its tensor is none that an array gives")
    if details is None:
        return value.numpy()
    code, shape = details
    return array_of_bytes(value.numpy(), dtype_of(code), shape)


def _scalar(value: Any, code: object) -> Any:
    dtype = dtype_of(code)
    if isinstance(value, bytes) and dtype.kind != "S":
        return array_of_bytes(value, dtype, ())[()]
    kinds: dict[str, type] = {"S": bytes, "U": str, "f": float}
    return dtype.type(checked(value, kinds.get(dtype.kind, int)))


MAKERS: dict[str, Maker] = {
    "numpy.ndarray": _array,
    "numpy.generic": _scalar,
    "numpy.dtype": lambda code, _: dtype_of(code),
    "numpy.random.SeedSequence": lambda state, _: seed_sequence(**state),
    "numpy.random.RandomState": lambda state, _: random_state(state),
    "numpy.random.BitGenerator": bit_generator,
    "numpy.random.Generator": lambda *parts: np.random.Generator(bit_generator(*parts)),
}
