"""Lends the global Mersenne twisters of `random` and NumPy to a batch, by copying their memory.

Their own `getstate` and `set_state` convert 624 words one by one, and take several times as long
as a batch of cheap samples.
"""

from __future__ import annotations

import ctypes
import functools
import random
import struct
import sys
from typing import Any

_WORDS = 624
_KEY_BYTES = 4 * _WORDS
# Each has its words and its position among them. CPython's position comes first, and NumPy's last.
_STATE_BYTES = _KEY_BYTES + 4


def _memory_at(address: int) -> memoryview:
    return memoryview((ctypes.c_char * _STATE_BYTES).from_address(address)).cast("B")


def _memory_of_python(generator: random.Random) -> memoryview | None:
    """None unless the state lies where CPython has it."""
    start = object.__basicsize__
    if sys.implementation.name != "cpython" or type(generator).__basicsize__ < start + _STATE_BYTES:
        return None
    memory = _memory_at(id(generator) + start)
    *words, position = generator.getstate()[1]
    return memory if memory == struct.pack(f"i{_WORDS}I", position, *words) else None


class Twisters:
    """The two generators. `lend` seeds them as `random.seed` and `numpy.random.seed` would."""

    def __init__(self, np: Any, bits: Any) -> None:
        self._np, self._bits = np, bits
        self._python: Any = random.seed.__self__  # type: ignore[attr-defined]
        # It seeds in a fraction of NumPy's time, and to the same words.
        self._seeder = random.Random(0)
        memories = map(_memory_of_python, (self._python, self._seeder))
        self._pythons, self._seeded = (memory or memoryview(b"") for memory in memories)
        self._numpys = _memory_at(bits.ctypes.state_address)
        state = bits.state["state"]
        expected = struct.pack(f"{_WORDS}Ii", *state["key"], state["pos"])
        self.are_understood = bool(self._pythons and self._seeded) and self._numpys == expected

    def lend(self, python_seed: int, numpy_seed: int) -> tuple[Any, ...]:
        """Seeds them, and gives what `take_back` needs."""
        numpys = self._numpys.tobytes()
        # Only a normal number that was left over from a pair comes without moving the twister.
        normal = self._np.standard_normal()
        left_over = normal if self._numpys.tobytes() == numpys else None
        saved = self._pythons.tobytes(), self._python.gauss_next, numpys, left_over
        self._python.seed(python_seed)
        self._seeder.seed(numpy_seed)
        seeded = self._seeded.tobytes()
        self._set_numpy(seeded[4:] + seeded[:4])
        return saved

    def take_back(self, saved: tuple[Any, ...]) -> None:
        """Leaves them as `lend` found them."""
        self._pythons[:], self._python.gauss_next, numpys, left_over = saved
        self._set_numpy(numpys)
        if left_over is not None:
            *words, position = struct.unpack(f"{_WORDS}Ii", numpys)
            self._np.set_state(("MT19937", words, position, 1, left_over))

    def _set_numpy(self, state: bytes) -> None:
        self._np.set_bit_generator(self._bits)  # which drops a normal number that is left over
        with self._bits.lock:
            self._numpys[:] = state


@functools.lru_cache(maxsize=1)
def twisters_of(np: Any, bits: Any) -> Twisters | None:
    """For `numpy.random` and its present source. None if their memory is not as expected."""
    twisters = Twisters(np, bits) if type(bits) is np.MT19937 else None
    return twisters if twisters and twisters.are_understood else None
