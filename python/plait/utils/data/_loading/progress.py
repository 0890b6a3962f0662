"""How far a pass has come."""

from __future__ import annotations

import dataclasses
from typing import Any

from plait.utils.data._loading.held import Repeats

# By a worker's number: the states of its generators, where a `worker_init_fn` seeds them.
WorkerStates = dict[str, dict[str, Any]]

# It stands for one that the state lacks, or that is another rank's.
UNKNOWN_CHECKSUM = 2**32


@dataclasses.dataclass
class Progress:
    """Plain data, which `DataLoader.state_dict` stores under these names.

    Batch `n` belongs to lane `n % len(lanes)`. Each worker that reads a stream has a lane; in all
    other cases there is one.
    """

    seed: int
    # The states, at the start of the pass, of what decides its order.
    sources: dict[str, Any]
    # How many batches of each lane have been delivered without a gap.
    lanes: list[int]
    # Of the indices in those batches, or of a stream's samples.
    checksum: int = 0
    # The checksum up to each batch that was delivered out of turn.
    ahead: dict[int, int] = dataclasses.field(default_factory=dict)
    # After each worker's last delivered batch. A stream is read again, so it keeps the first ones.
    workers: WorkerStates = dataclasses.field(default_factory=dict)
    # The checksum of each lane, by its number.
    lane_checksums: dict[str, int] = dataclasses.field(default_factory=dict)
    # What the generators of a stream with workers are seeded from.
    repeats: Repeats = dataclasses.field(default_factory=dict)

    def record(self, number: int, checksum: int = 0) -> None:
        """Notes that a batch, or its error, has been delivered."""
        self.ahead[number] = checksum
        count = len(self.lanes)
        lane = number % count
        while (turn := self.lanes[lane] * count + lane) in self.ahead:
            self.checksum = self.lane_checksums[str(lane)] = self.ahead.pop(turn)
            self.lanes[lane] += 1

    def has(self, number: int) -> bool:
        """Whether the batch has been delivered."""
        turn, lane = divmod(number, len(self.lanes))
        return turn < self.lanes[lane] or number in self.ahead
