"""What a dataset can learn about the worker that reads it."""

from __future__ import annotations

import dataclasses
from typing import Any

__all__ = ["WorkerInfo", "get_worker_info"]


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """`id` counts from 0, `seed` differs between workers and passes, and `dataset` is its copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


current: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describes the loader's worker process that calls it. Elsewhere it returns None."""
    return current
