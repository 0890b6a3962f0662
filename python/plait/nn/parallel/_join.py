"""Lets ranks that have run out of inputs stand in for themselves, until all have."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import TracebackType
from typing import TYPE_CHECKING, Any

import plait
from plait import _C

if TYPE_CHECKING:
    from plait.distributed._groups import GroupLike

__all__ = ["Join", "JoinHook", "Joinable"]

_under_way: list[Join] = []


class JoinHook:
    """What a `Joinable` does on a rank whose inputs are used up."""

    def main_hook(self) -> None:
        """Takes part in one round of the other ranks' collectives."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Runs on every rank once all are done."""


class Joinable(ABC):
    """Something that communicates in each step, and can be given to `Join`.

    It calls `Join.notify_join_context(self)` before each round of its collectives.
    """

    _plait_seat: _C._JoinSeat | None = None

    @abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """Gets the further keywords of `Join`, which all joinables share."""

    @property
    @abstractmethod
    def join_device(self) -> _C.device:
        """Where its tensors are."""

    @property
    @abstractmethod
    def join_process_group(self) -> GroupLike:
        """The group that it communicates in."""

    def _plait_joined_parameters(self) -> list[plait.Tensor]:
        """Those that are equal on all ranks when the Join has ended."""
        return []

    def _plait_take_seat(self, seat: _C._JoinSeat | None, hook: JoinHook) -> None:
        self._plait_seat = seat


class Join:
    """A block around a training loop, in which ranks may take different numbers of steps.

    In the end, ranks that were idle get the state of a last one's `GradScaler`s, and that of the
    joined parameters' optimizers and schedulers.

    Args:
        joinables: All that communicates in the loop, in one group and in the same order on all.
        enable: If False, the block does nothing.
        throw_on_early_termination: All ranks raise a RuntimeError once one has run out of inputs.
        kwargs: For each joinable's `join_hook`.
    """

    def __init__(
        self,
        joinables: Sequence[Joinable],
        enable: bool = True,
        throw_on_early_termination: bool = False,
        **kwargs: Any,
    ) -> None:
        if not joinables:
            raise ValueError("Join: expected at least one joinable, but got none")
        native = plait.distributed._groups.native
        groups = [native("Join", joinable.join_process_group) for joinable in joinables]
        if len(names := {group.name() for group in groups}) > 1:
            raise ValueError(f"Join: expected joinables of one group, but got {sorted(names)}")
        self._group, self._throws = groups[0], throw_on_early_termination
        self._process_group = joinables[0].join_process_group
        self._hooks = [(each, each.join_hook(**kwargs)) for each in joinables] if enable else []
        self._native: _C._Join | None = None

    def __enter__(self) -> None:
        if not self._hooks:
            return
        self._native = _C._Join(self._group, self._throws)
        for joinable, hook in self._hooks:
            joinable._plait_take_seat(self._native.add(hook.main_hook, hook.post_hook), hook)
        self._native.add(lambda: None, self._catch_up)
        _under_way.append(self)

    def _parameters(self) -> list[plait.Tensor]:
        return [param for each, _ in self._hooks for param in each._plait_joined_parameters()]

    def _catch_up(self, is_last: bool) -> None:
        from plait.distributed._catching_up import catch_up

        if self._group.size() > 1 and not self._throws:
            catch_up(self._parameters(), is_last, self._process_group)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        stack: TracebackType | None,
    ) -> None:
        try:
            if self._native is not None and kind is None:
                self._native.finish()
        finally:
            self._native = None
            if self in _under_way:
                _under_way.remove(self)
            for joinable, hook in self._hooks:
                joinable._plait_take_seat(None, hook)

    @staticmethod
    def notify_join_context(joinable: Joinable) -> None:
        """Has the ranks that are done run the joinable's `main_hook` once."""
        if joinable._plait_seat is not None:
            joinable._plait_seat.announce()


def check_is_joined(optimizer: Joinable) -> None:
    """Refuses a step within a Join of its parameters in which no rank would stand in for it."""
    for join in _under_way:
        if join._throws or any(each is optimizer for each, _ in join._hooks):
            continue
        if not set(join._parameters()).isdisjoint(optimizer._plait_joined_parameters()):
            raise RuntimeError(
                f"{type(optimizer).__name__}: its step communicates, but it is no part of the Join "
                "that is under way; use Join([model, optimizer]) in place of model.join()"
            )
