"""Finds the host's `mpirun`, and how its family of MPI wants it called."""

from __future__ import annotations

import os
import shutil
import subprocess
from dataclasses import dataclass

from plait import _C

_OPEN_MPI_OPTIONS = (
    "--allow-run-as-root",
    "--oversubscribe",
    # Each rank takes its share of the cores as threads, which a binding to one core would crowd.
    *("--bind-to", "none"),
    # Containers forbid reading another process's memory.
    *("--mca", "btl_vader_single_copy_mechanism", "none"),
)


@dataclass(frozen=True)
class Mpirun:
    """A launcher whose ranks plait can connect."""

    command: tuple[str, ...]
    #: Where it tells a process its rank.
    rank_variable: str


def find_mpirun() -> Mpirun | None:
    """The one on PATH, unless plait lacks the plug-in for its family."""
    path = shutil.which("mpirun")
    if path is None:
        return None
    version = subprocess.run(
        [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, check=False
    ).stdout
    if (b"Open MPI" in version or b"OpenRTE" in version) and _C._has_plugin("openmpi"):
        return Mpirun((path, *_OPEN_MPI_OPTIONS), "OMPI_COMM_WORLD_RANK")
    if (b"HYDRA" in version or b"Intel(R) MPI" in version) and _C._has_plugin("mpich"):
        # It looks for its proxy beside the name that it is called by.
        return Mpirun((os.path.realpath(path),), "PMI_RANK")
    return None
