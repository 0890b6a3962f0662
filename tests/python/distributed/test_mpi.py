"""Both families of MPI, and the reductions that plait relays over their messages."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from plait import distributed as dist
from rank_kit import launch, program_for, run_job, run_on

# The launcher under Debian's name for it, and the library that goes with it.
FAMILIES = {"mpirun.openmpi": "libmpi.so.40", "mpirun.mpich": "libmpich.so.12"}


def launcher(name):
    return shutil.which(name) or pytest.skip(f"this system has no {name}")


def reductions_job(library):
    rank, size = dist.get_rank(), dist.get_world_size()
    # By doubling, by halving, in a ring, and in more pieces than travel at once.
    for count in (7, 30_001, 200_003, 3_000_001):
        values = np.random.default_rng(0).integers(1000, size=count).astype(np.float32)
        everywhere, at_root = (plait.from_numpy(values * (rank + 1)) for _ in range(2))
        work = dist.all_reduce(everywhere, async_op=True)
        dist.reduce(at_root, dst=1)
        work.wait()
        np.testing.assert_array_equal(everywhere.numpy(), values * sum(range(size + 1)))
        assert rank != 1 or plait.equal(at_root, everywhere)
    maps = Path("/proc/self/maps").read_text()
    assert [name for name in FAMILIES.values() if name in maps] == [library]


@pytest.mark.parametrize(("name", "ranks"), [("mpirun.openmpi", 5), ("mpirun.mpich", 2)])
def test_the_launcher_decides_which_mpi_is_loaded(name, ranks, tmp_path):
    (tmp_path / "mpirun").symlink_to(launcher(name))
    path = f"{tmp_path}:{os.environ['PATH']}"
    run_on(ranks, reductions_job, FAMILIES[name], PATH=path, PLAIT_RUN_TRANSPORT="mpi")


@pytest.mark.parametrize(
    ("library", "message"),
    [("libm.so.6", "expected a library of Open MPI or of MPICH"), ("absent.so", "cannot load")],
)
def test_a_named_library_must_be_an_mpi(library, message):
    command = [sys.executable, "-c", "import plait.distributed as dist; dist.barrier()"]
    done = run_job(command, PMI_RANK="0", PMI_SIZE="2", PLAIT_MPI_LIBRARY=library)
    assert message in done.stderr


def backend_job():
    assert dist.get_backend() == "gloo"


def test_an_unknown_mpirun_leaves_the_ranks_to_sockets(tmp_path):
    (tmp_path / "mpirun").symlink_to(shutil.which("true"))
    done = launch(1, *program_for(backend_job), PATH=f"{tmp_path}:{os.environ['PATH']}")
    assert done.stdout == "passed\n", done.stderr
