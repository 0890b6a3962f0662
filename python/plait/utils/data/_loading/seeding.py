"""The random numbers of samples, which depend on their place in a pass and on nothing else."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Iterator
from typing import Any

import plait

_SEEDS = 2**63
# Large and odd, so that the seeds of different batches and ranks lie far apart.
_BATCH_STRIDE, _RANK_STRIDE = 0x1E3779B97F4A7C15, 0x5851F42D4C957F2D


def batch_seed(pass_seed: int, rank: int, number: int) -> int:
    """Sample `i` of the batch seeds plait's generator with this plus `i`."""
    return (pass_seed + (rank + 1) * _RANK_STRIDE + number * _BATCH_STRIDE) % _SEEDS


def seed_all(seed: int) -> None:
    """Seeds the global generators of plait, `random` and NumPy."""
    import numpy as np  # importing plait does not import it

    plait.manual_seed(seed)
    random.seed(seed)
    # Both are Mersenne twisters, and without the last word they would give the same numbers.
    np.random.seed([seed % 2**32, seed >> 32, 1])


@contextlib.contextmanager
def generators_preserved() -> Iterator[None]:
    """Undoes what the block does to the generators that `seed_all` seeds."""
    import numpy as np

    ours, pythons = plait.get_rng_state(), random.getstate()
    numpys: Any = np.random.get_state(False)
    if numpys["bit_generator"] == "MT19937":  # a list is restored three times as fast
        numpys["state"]["key"] = numpys["state"]["key"].tolist()
    try:
        yield
    finally:
        plait.set_rng_state(ours)
        random.setstate(pythons)
        np.random.set_state(numpys)
