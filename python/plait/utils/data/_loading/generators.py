"""One way to seed, save and restore the generators of plait, `random` and NumPy."""

from __future__ import annotations

import json
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import plait


class Handle(NamedTuple):
    """`get` and `set` are quick, while `save` and `load` use text, which any checkpoint holds."""

    # Two NumPy generators that draw from one source have the same.
    identity: int
    get: Callable[[], Any]
    set: Callable[[Any], object]
    seed: Callable[[int], object]

    def save(self) -> str:
        """The state."""
        return json.dumps(self.get(), default=lambda array: array.tolist())

    def load(self, text: str) -> None:
        """Takes what `save` gave."""
        self.set(json.loads(text))

    def checksum(self) -> int:
        """Equal for generators that will draw the same numbers."""
        state = self.get()
        if isinstance(state, dict):
            state.pop("spawning", None)  # which is random after `jumped`
        return zlib.crc32(json.dumps(state).encode())


def handle_of(value: Any) -> Handle | None:
    """None unless it is a generator with a state, and no global one."""
    kind, np = type(value), sys.modules.get("numpy.random")
    if issubclass(kind, plait.Generator) and value is not plait.default_generator:
        return _of_plait(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return None if value.seed == random.seed else _of_python(value)
    if np and issubclass(kind, np.Generator | np.BitGenerator):
        return _of_bits(getattr(value, "bit_generator", value), np)
    if np and issubclass(kind, np.RandomState) and value is not np.get_state.__self__:
        return _of_random_state(value, np)
    return None


def listed(state: Any) -> Any:
    """A NumPy generator's state with lists for its arrays, which is also quicker to restore."""
    if isinstance(state, dict):
        return {key: listed(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def _of_plait(generator: plait.Generator) -> Handle:
    def restore(state: list[int]) -> None:
        generator.set_state(plait.tensor(state, dtype=plait.uint8, device="cpu"))

    return Handle(
        id(generator), lambda: generator.get_state().tolist(), restore, generator.manual_seed
    )


def _of_python(generator: random.Random) -> Handle:
    def restore(state: Any) -> None:
        generator.setstate((state[0], tuple(state[1]), state[2]))

    return Handle(id(generator), generator.getstate, restore, generator.seed)


def _of_bits(bits: Any, np: Any) -> Handle:
    """`spawn` draws from the seed sequence, which only `__setstate__` can replace."""

    def get() -> Any:
        return listed(bits.state | {"spawning": getattr(bits.seed_seq, "state", None)})

    def restore(state: Any) -> None:
        spawning = state["spawning"]
        bits.__setstate__((state, np.SeedSequence(**spawning) if spawning else bits.seed_seq))

    def reseed(seed: int) -> None:
        fresh = type(bits)(seed)
        bits.__setstate__((fresh.state, fresh.seed_seq))

    return Handle(id(bits), get, restore, reseed)


def _of_random_state(generator: Any, np: Any) -> Handle:
    source = generator.get_state(False)["bit_generator"]

    def reseed(seed: int) -> None:
        if source == "MT19937":
            # Without the last word it would give the numbers of a `random.Random`.
            generator.seed([seed % 2**32, seed >> 32, 1])
        else:
            generator.set_state(getattr(np, source)(seed).state)

    return Handle(
        id(generator), lambda: listed(generator.get_state(False)), generator.set_state, reseed
    )
