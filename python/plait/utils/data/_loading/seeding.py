"""The random numbers of samples, which depend on their place in a pass and on nothing else."""

from __future__ import annotations

import random
from collections.abc import Iterable
from typing import Any

import plait
from plait.utils.data._loading.generators import Handle
from plait.utils.data._loading.twisters import twisters_of

_SEEDS = 2**63
# Large and odd, so that the seeds of different batches, ranks and salts lie far apart.
_BATCH_STRIDE, _RANK_STRIDE = 0x1E3779B97F4A7C15, 0x5851F42D4C957F2D
_SALT_STRIDE = 0x2545F4914F6CDD1D


def batch_seed(pass_seed: int, rank: int, number: int) -> int:
    """Sample `i` of the batch seeds plait's generator with this plus `i`."""
    return (pass_seed + (rank + 1) * _RANK_STRIDE + number * _BATCH_STRIDE) % _SEEDS


def salted(seed: int, salt: int) -> int:
    """The seed of a generator that a dataset holds, where the global ones get `seed`."""
    return (seed + (salt + 1) * _SALT_STRIDE) % _SEEDS


def _numpy_random() -> Any:
    import numpy as np  # importing plait does not import it

    return np.random


def _numpy_seed(seed: int) -> int:
    """Both are Mersenne twisters, and without a third word they would give the same numbers."""
    return seed | 1 << 64


def seed_all(seed: int) -> None:
    """Seeds the global generators of plait, `random` and NumPy."""
    np = _numpy_random()
    plait.manual_seed(seed)
    random.seed(seed)
    np.seed([_numpy_seed(seed) >> shift & 0xFFFFFFFF for shift in (0, 32, 64)])
    # Seeding another source than the twister would keep a normal number that is left over.
    np.set_bit_generator(np.get_bit_generator())


class Seeded:
    """Within it the generators are as after `seed_all`. It then restores them, and the others."""

    def __init__(self, seed: int, others: Iterable[Handle]) -> None:
        self._seed, self._np = seed, _numpy_random()
        self._others = [(handle, handle.get()) for handle in others]
        self._twisters = twisters_of(self._np, self._np.get_bit_generator())

    def __enter__(self) -> None:
        self._ours = plait.get_rng_state()
        if self._twisters:
            self._theirs = self._twisters.lend(self._seed, _numpy_seed(self._seed))
            plait.manual_seed(self._seed)
        else:
            self._theirs = random.getstate(), self._np.get_state(False)
            seed_all(self._seed)

    def __exit__(self, *_: object) -> None:
        for handle, state in self._others:
            handle.set(state)
        plait.set_rng_state(self._ours)
        if self._twisters:
            self._twisters.take_back(self._theirs)
        else:
            random.setstate(self._theirs[0])
            self._np.set_state(self._theirs[1])
