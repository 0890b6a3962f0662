"""Starts a program on several ranks of this host: python -m plait.run --nproc-per-node N script.py

It becomes `mpirun`, whose options for several hosts are then yours to give directly.
"""

import argparse
import os
import shlex
import shutil
import sys

# For scripts that read what `torchrun` sets.
_WITH_VARIABLES = (
    "RANK=$OMPI_COMM_WORLD_RANK WORLD_SIZE=$OMPI_COMM_WORLD_SIZE "
    "LOCAL_RANK=$OMPI_COMM_WORLD_LOCAL_RANK LOCAL_WORLD_SIZE=$OMPI_COMM_WORLD_LOCAL_SIZE "
    'exec "$@"'
)
_MPIRUN_OPTIONS = (
    "--allow-run-as-root",
    "--oversubscribe",
    # Each rank takes its share of the cores as threads, which a binding to one core would crowd.
    *("--bind-to", "none"),
    # Containers forbid reading another process's memory.
    *("--mca", "btl_vader_single_copy_mechanism", "none"),
)


def _main() -> None:
    parser = argparse.ArgumentParser(
        "python -m plait.run", description="Starts a program on several ranks of this host."
    )
    parser.add_argument("--nproc-per-node", "--nproc_per_node", type=int, default=1, metavar="N")
    parser.add_argument("--standalone", action="store_true", help="as for torchrun; it always is")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("-m", "--module", action="store_true", help="run a module, as python -m does")
    kind.add_argument("--no-python", action="store_true", help="run any program")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if options.nproc_per_node < 1:
        parser.error(f"expected a positive --nproc-per-node, but got {options.nproc_per_node}")
    python = [] if options.no_python else [sys.executable, "-u", *["-m"] * options.module]
    mpirun = shutil.which("mpirun")
    if mpirun is None:
        sys.exit("plait.run: expected Open MPI's mpirun on PATH; on Debian, install openmpi-bin")
    # mpirun takes a lone ":" for the start of another program, so the command goes by environment.
    command = shlex.join([*python, options.script, *options.arguments])
    launch = [mpirun, *_MPIRUN_OPTIONS, "-n", str(options.nproc_per_node)]
    script = f'eval "set -- $PLAIT_RUN_COMMAND"; {_WITH_VARIABLES}'
    os.execve(mpirun, [*launch, "sh", "-c", script], os.environ | {"PLAIT_RUN_COMMAND": command})


if __name__ == "__main__":
    _main()
