"""Checks a program for many ranks in one process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from plait import _C

__all__ = ["ProgramReport", "RankReport", "check_program", "dry_run"]


@contextmanager
def dry_run(world_size: int, rank: int = 0) -> Iterator[None]:
    """Has this process act as one rank of a world that does not exist, with no MPI.

    Shapes and errors are the real ones. Other ranks contribute zeros, and a broadcast changes
    nothing. With `plait.trace` or meta tensors, nothing is computed.
    """
    scope = _C._DryRun(world_size, rank)
    try:
        yield
    finally:
        scope.close()


class RankReport(NamedTuple):
    """What one rank needs."""

    # The most that the tensors which it made held at once, meta and traced ones included.
    peak_bytes: int
    # A collective counts with the least that any algorithm sends from the average rank.
    sent_bytes: int
    collectives: int
    messages: int


class ProgramReport(list[RankReport]):
    """An entry for each rank. It prints as a table of the least and the most."""

    def __str__(self) -> str:
        lines = [
            f"{len(self)} ranks, whose communication matches",
            f"{'':12}{'least':>10}{'most':>10}",
        ]
        labels = ("memory, MiB", "sent, MiB", "collectives", "messages")
        for label, values in zip(labels, zip(*self, strict=True), strict=True):
            unit, digits = (2**20, 1) if label.endswith("MiB") else (1, 0)
            least, most = (f"{value / unit:10.{digits}f}" for value in (min(values), max(values)))
            lines.append(f"{label:12}{least}{most}  (rank {values.index(max(values))})")
        return "\n".join(lines)


def check_program(fn: Callable[[], object], world_size: int) -> ProgramReport:
    """Calls `fn` as each rank in turn, in a dry run, and pairs up their communication.

    It raises a RuntimeError that names the ranks unless everything matches, and can finish in that
    order. A send counts as unfinished until its receive has started.
    """

    def run() -> None:
        try:
            fn()
        except Exception as error:
            error.add_note(f"check_program: this was rank {_C._Group().rank()} of {world_size}")
            raise

    return ProgramReport(
        RankReport(rank.peak_bytes, rank.sent_bytes, rank.collectives, rank.messages)
        for rank in _C._check_program(run, world_size)
    )
