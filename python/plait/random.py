"""The state of the default generator, which serves every device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from plait._C import (
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


@contextmanager
def fork_rng(
    devices: Iterable[object] | None = None, enabled: bool = True, *, device_type: str | None = None
) -> Iterator[None]:
    """Returns the default generator to its present state at the end of the block.

    That covers any `devices` of any `device_type`, since they all draw from it.
    """
    state = get_rng_state()
    try:
        yield
    finally:
        if enabled:
            set_rng_state(state)
