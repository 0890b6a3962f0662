"""A sampler for data-parallel training."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import plait
from plait.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]

_STATE_VERSION = 1


class DistributedSampler(Sampler[int]):
    """The share of one of `num_replicas` ranks. By default they are those of the world.

    All shares are equally long: the first indices are repeated to fill them up, or with
    `drop_last` the last are left out. With `pad=False` no sample is counted twice, and shares
    differ by at most one, which suits evaluation. Ranks must agree on `seed`.

    Each pass has a new order, the one that `set_epoch` with 0, 1, 2 and so on would give. After
    the first call of `set_epoch`, only that changes the order.
    """

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
        *,
        pad: bool = True,
    ) -> None:
        world = plait._C._Group()
        num_replicas = world.size() if num_replicas is None else num_replicas
        if rank is None and num_replicas == world.size():
            rank = world.rank()
        if rank is None and num_replicas > 1:
            raise ValueError(
                f"DistributedSampler: expected a rank with num_replicas={num_replicas}"
            )
        rank = rank or 0
        if not 0 <= rank < num_replicas:
            raise ValueError(
                f"Invalid rank {rank}, rank should be in the interval [0, {num_replicas - 1}]"
            )
        self.dataset = dataset
        self.num_replicas = num_replicas
        self.rank = rank
        self.shuffle = shuffle
        self.seed = seed
        self.drop_last = drop_last
        self.epoch = 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas
        if not pad and not drop_last:
            self.num_samples = len(range(rank, len(dataset), num_replicas))
            self.total_size = len(dataset)
        self._plait_advances = True

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of every pass from now on."""
        self.epoch = epoch
        self._plait_advances = False

    def state_dict(self) -> dict[str, Any]:
        """What decides the order of the next pass. It is the same on all ranks."""
        return {
            "version": _STATE_VERSION,
            "seed": self.seed,
            "epoch": self.epoch,
            "advances": self._plait_advances,
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next pass the one that came next when `state_dict` was called."""
        if state_dict.get("version") != _STATE_VERSION or set(state_dict) != set(self.state_dict()):
            raise ValueError(
                f"DistributedSampler: expected version {_STATE_VERSION} of its state, but got "
                f"{dict(state_dict)}"
            )
        self.seed, self.epoch = state_dict["seed"], state_dict["epoch"]
        self._plait_advances = state_dict["advances"]

    def __iter__(self) -> Iterator[int]:
        size = len(self.dataset)
        if self.shuffle:
            generator = plait.Generator().manual_seed(self.seed + self.epoch)
            order = plait.randperm(size, generator=generator, device="cpu")
        else:
            order = plait.arange(size, device="cpu")
        if self._plait_advances:
            self.epoch += 1
        turns = plait.arange(self.num_samples, device="cpu") * self.num_replicas + self.rank
        return iter(order[turns % size].tolist() if size else [])

    def __len__(self) -> int:
        return self.num_samples
