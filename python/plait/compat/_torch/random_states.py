"""Generators' states in PyTorch's layout, so that either framework resumes the other's checkpoints.

Each goes on from the other's state with numbers of its own, which that state decides.
"""

import hashlib
import struct

import plait
from plait import Generator, Tensor
from plait.compat._additions import at

# The seed, three fields of the Mersenne Twister and its 624 words. Then come a cached normal
# number and its flags. Those say that there is none, so its place can hold plait's state.
_HEAD = struct.Struct("<8siiQ")
_WORDS = 624
_TAIL = struct.Struct("<16s8s16x")
_MARK = b"plait\0\0\0"
_BYTES = _HEAD.size + 8 * _WORDS + _TAIL.size

_set_own_state = Generator.set_state


def _as_tensor(data: bytes | bytearray) -> Tensor:
    return plait.frombuffer(bytearray(data), dtype=plait.uint8).clone()


@at("random.get_rng_state get_rng_state")
def _get_state() -> Tensor:
    own = bytes(plait.get_rng_state().tolist())
    # Each word has 32 bits, in a field of 64.
    words, noise = bytearray(8 * _WORDS), hashlib.shake_128(own).digest(4 * _WORDS)
    for byte in range(4):
        words[byte::8] = noise[byte::4]
    return _as_tensor(_HEAD.pack(own[:8], 1, 1, 0) + words + _TAIL.pack(own, _MARK))


def set_state(generator: Generator, new_state: Tensor) -> Generator:
    """`Generator.set_state`, which also takes a state of PyTorch's."""
    is_bytes = isinstance(new_state, Tensor) and new_state.dtype is plait.uint8
    if not is_bytes or new_state.shape != (_BYTES,):
        return _set_own_state(generator, new_state)
    data = bytes(new_state.tolist())
    own, mark = _TAIL.unpack(data[-_TAIL.size :])
    # PyTorch may have drawn from the state since plait wrote it.
    if mark != _MARK or _HEAD.unpack_from(data)[1:] != (1, 1, 0):
        own = data[:8] + hashlib.shake_128(data).digest(8)
    return _set_own_state(generator, _as_tensor(own))


@at("random.set_rng_state set_rng_state")
def _set_state(new_state: Tensor) -> None:
    set_state(plait.default_generator, new_state)
