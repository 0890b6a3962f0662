"""The random numbers of samples, which depend on their place in a pass and on nothing else."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterable, Iterator
from typing import Any

import plait
from plait.utils.data._loading.generators import Handle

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


def seed_all(seed: int) -> None:
    """Seeds the global generators of plait, `random` and NumPy."""
    import numpy as np  # importing plait does not import it

    plait.manual_seed(seed)
    random.seed(seed)
    # Both are Mersenne twisters, and without the last word they would give the same numbers.
    np.random.seed([seed % 2**32, seed >> 32, 1])


@contextlib.contextmanager
def generators_preserved(others: Iterable[Handle]) -> Iterator[None]:
    """Undoes what the block does to the generators that `seed_all` seeds, and to the others."""
    import numpy as np

    ours, pythons = plait.get_rng_state(), random.getstate()
    numpys: Any = np.random.get_state(False)
    if numpys["bit_generator"] == "MT19937":  # a list is restored three times as fast
        numpys["state"]["key"] = numpys["state"]["key"].tolist()
    states = [(handle, handle.get()) for handle in others]
    try:
        yield
    finally:
        for handle, state in states:
            handle.set(state)
        plait.set_rng_state(ours)
        random.setstate(pythons)
        np.random.set_state(numpys)
