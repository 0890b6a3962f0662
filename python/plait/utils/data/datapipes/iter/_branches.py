"""One stream that several pipes read: a splitter deals its items into a queue for each branch."""

from __future__ import annotations

import copy as copying
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from plait.utils.data.datapipes._passes import describe
from plait.utils.data.datapipes._shared import no_length
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.utils.common import StreamWrapper

_END = object()
_COPIES = {None: None, "shallow": copying.copy, "deep": copying.deepcopy}


class _Round:
    """One pass over the source, which each branch can join once."""

    def __init__(self, branches: int) -> None:
        self.process = os.getpid()
        self.items: Iterator[Any] | None = None
        # Repeating first makes an impossible count fail at once.
        self.queues: list[deque[Any]] = list(map(deque, [()] * branches))
        self.joined: set[int] = set()
        self.left: set[int] = set()
        self.source_ended = False


class _Splitter(IterDataPipe[Any]):
    method_name: ClassVar[str]
    copy_fn: Callable[[Any], Any] | None = None

    def __init__(self, datapipe: IterDataPipe[Any], num_instances: int, buffer_size: int) -> None:
        if num_instances < 1:
            raise ValueError(
                f"Expected `num_instances` larger than 0, but {num_instances} is found"
            )
        if buffer_size < 0:
            warnings.warn(
                f"Unlimited buffer size is set for `{self.method_name}`, please be aware of OOM at "
                "random places",
                stacklevel=4,
            )
        self.main_datapipe = datapipe
        self.num_instances = num_instances
        self.buffer_size = buffer_size
        self.round = _Round(num_instances)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "round": _Round(self.num_instances)}

    def branches(self) -> list[_ChildDataPipe]:
        return [_ChildDataPipe(self, branch) for branch in range(self.num_instances)]

    def join(self, branch: int) -> None:
        """Begins a new round, unless this one still has a place for the branch."""
        current = self.round
        # A forked worker must not go on with the items and open files of its parent.
        if current.process != os.getpid():
            self.round = _Round(self.num_instances)
        elif branch in current.joined:
            if not (current.source_ended and len(current.left) == self.num_instances):
                warnings.warn(
                    "Some child DataPipes are not exhausted when __iter__ is called. We are "
                    "resetting the buffer and each child DataPipe will read from the start again.",
                    stacklevel=5,
                )
            self.round = _Round(self.num_instances)
        self.round.joined.add(branch)

    def read(self, branch: int) -> Iterator[Any]:
        current, copy = self.round, self.copy_fn
        queue = current.queues[branch]
        if current.items is None:
            current.items = iter(self.main_datapipe)
        items = current.items
        try:
            while queue or not current.source_ended:
                if queue:
                    yield copy(queue.popleft()) if copy else queue.popleft()
                elif (item := next(items, _END)) is _END:
                    current.source_ended = True
                else:
                    waiting = self.deal(item, current.queues, queue)
                    if 0 <= self.buffer_size < waiting:
                        raise BufferError(self.overflow_message())
        finally:
            current.left.add(branch)
            if len(current.left) == self.num_instances:  # frees what nobody will read
                current.items, current.queues = None, []

    def deal(self, item: Any, queues: list[deque[Any]], reader: deque[Any]) -> int:
        """Queues the item, and counts the items that wait for branches other than the reader."""
        raise NotImplementedError

    def overflow_message(self) -> str:
        raise NotImplementedError


class _ForkerIterDataPipe(_Splitter):
    method_name = "fork"

    def __init__(
        self, datapipe: IterDataPipe[Any], num_instances: int, buffer_size: int, copy: str | None
    ) -> None:
        super().__init__(datapipe, num_instances, buffer_size)
        if copy not in _COPIES:
            raise ValueError(
                f"Unknown copy method `{copy}` requested, choose one of None, `shallow` or `deep`."
            )
        self.copy_fn = _COPIES[copy]

    def __len__(self) -> int:
        return len(self.main_datapipe)

    def deal(self, item: Any, queues: list[deque[Any]], reader: deque[Any]) -> int:
        for queue in queues:
            queue.append(item)
        return max(map(len, queues))  # the reader's is the shortest

    def overflow_message(self) -> str:
        return f"ForkerIterDataPipe buffer overflow,buffer size {self.buffer_size} is insufficient."


class _DemultiplexerIterDataPipe(_Splitter):
    method_name = "demux"

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        num_instances: int,
        classifier_fn: Callable[[Any], int | None],
        drop_none: bool,
        buffer_size: int,
    ) -> None:
        super().__init__(datapipe, num_instances, buffer_size)
        self.classifier_fn = classifier_fn
        self.drop_none = drop_none

    def __len__(self) -> int:
        raise no_length(self)

    def deal(self, item: Any, queues: list[deque[Any]], reader: deque[Any]) -> int:
        branch = self.classifier_fn(item)
        if branch is None and self.drop_none:
            StreamWrapper.close_streams(item)
        elif branch is None or not 0 <= branch < len(queues):
            raise ValueError(
                f"Output of the classification fn should be between 0 and {len(queues) - 1}. "
                f"{branch} is returned."
            )
        else:
            queues[branch].append(item)
        return sum(map(len, queues)) - len(reader)

    def overflow_message(self) -> str:
        return (
            f"DemultiplexerIterDataPipe buffer overflow, buffer size {self.buffer_size} is "
            "insufficient."
        )


class _ChildDataPipe(IterDataPipe[Any]):
    """One of the pipes that `fork` or `demux` returns."""

    def __init__(self, main_datapipe: _Splitter, instance_id: int) -> None:
        self.main_datapipe = main_datapipe
        self.instance_id = instance_id

    def __iter__(self) -> Iterator[Any]:
        return self.main_datapipe.read(self.instance_id)

    def __len__(self) -> int:
        return len(self.main_datapipe)

    def _plait_begin_pass(self) -> Any:
        self.main_datapipe.join(self.instance_id)
        self._number_of_samples_yielded = 0
        return self.main_datapipe.round

    def _plait_check_pass(self, token: Any) -> None:
        if token is not self.main_datapipe.round:
            raise RuntimeError(
                "This iterator has been invalidated, because a new iterator has been created from "
                f"one of the ChildDataPipes of {describe(self.main_datapipe)}.\n"
                "There is a single iterator per IterDataPipe."
            )
