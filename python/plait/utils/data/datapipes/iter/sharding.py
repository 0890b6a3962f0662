"""A pipe that keeps one worker's share of a stream."""

import enum
from collections.abc import Iterator
from typing import TypeVar

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["SHARDING_PRIORITIES", "ShardingFilterIterDataPipe"]

T_co = TypeVar("T_co", covariant=True)


class SHARDING_PRIORITIES(enum.IntEnum):
    """The levels at which a stream is divided. `DEFAULT` stands alone; the other two combine."""

    DEFAULT = 1
    DISTRIBUTED = 2
    MULTIPROCESSING = 3


@functional_datapipe("sharding_filter")
class ShardingFilterIterDataPipe(IterDataPipe[T_co]):
    """Every n-th item, once a loader's worker or `apply_sharding` has said which.

    With `sharding_group_filter`, only that level divides the stream.
    """

    def __init__(
        self, source_datapipe: IterDataPipe[T_co], sharding_group_filter: int | None = None
    ) -> None:
        self.source_datapipe = source_datapipe
        self.sharding_group_filter = sharding_group_filter
        self.groups: dict[int, tuple[int, int]] = {}
        self.num_of_instances = 1
        self.instance_id = 0

    def apply_sharding(
        self,
        num_of_instances: int,
        instance_id: int,
        sharding_group: int = SHARDING_PRIORITIES.DEFAULT,
    ) -> None:
        """Keeps the share of one of `num_of_instances` at the level of `sharding_group`."""
        if instance_id >= num_of_instances:
            raise ValueError(
                f"instance_id({instance_id}) should be smaller than "
                f"num_of_instances({num_of_instances})"
            )
        if instance_id < 0:
            raise ValueError(f"instance_id({instance_id}) should not be negative")
        groups = {**self.groups, sharding_group: (num_of_instances, instance_id)}
        if len(groups) > 1 and SHARDING_PRIORITIES.DEFAULT in groups:
            raise RuntimeError("ShardingFilter cannot mix DEFAULT and non DEFAULT groups")
        self.groups, self.num_of_instances, self.instance_id = groups, 1, 0
        for group, (count, number) in sorted(groups.items()):
            if self.sharding_group_filter in (None, group):
                self.num_of_instances *= count
                self.instance_id = self.instance_id * count + number

    def __iter__(self) -> Iterator[T_co]:
        for position, item in enumerate(self.source_datapipe):
            if position % self.num_of_instances == self.instance_id:
                yield item

    def __len__(self) -> int:
        total = length_of(self.source_datapipe, self)
        return len(range(self.instance_id, total, self.num_of_instances))
