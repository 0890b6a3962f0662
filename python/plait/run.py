"""Starts a program's ranks, as `torchrun` does: python -m plait.run --nproc-per-node N script.py

One host with MPI uses `mpirun`. Otherwise it starts the ranks itself, and they use sockets.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

from plait._launcher.arguments import Job, get_args_parser, job_for
from plait._launcher.commands import commands_for
from plait._launcher.supervision import ChildFailedError, SignalException, supervise

__all__ = ["ChildFailedError", "SignalException", "get_args_parser", "main", "run"]


def _run_job(job: Job) -> None:
    for restart in range(job.max_restarts + 1):
        try:
            supervise(commands_for(job, restart), job.monitor_interval, job.shutdown_timeout)
        except ChildFailedError as error:
            if restart == job.max_restarts:
                raise
            print(f"{error}; restart {restart + 1} of {job.max_restarts}", file=sys.stderr)
        else:
            return


def run(args: argparse.Namespace) -> None:
    """Runs this host's ranks to their end, with what `get_args_parser()` has parsed.

    It raises a `ChildFailedError` if one fails, and a `SignalException` if it is told to stop.
    """
    _run_job(job_for(args))


def main(args: Sequence[str] | None = None) -> None:
    """`run` with these arguments, or else those of the command line."""
    run(get_args_parser().parse_args(args))


def _run_as_program() -> None:
    try:
        job = job_for(get_args_parser().parse_args())
        if job.mpirun is not None and job.max_restarts == 0:
            # As the terminal's own process, mpirun passes the keyboard on to rank 0.
            (command,) = commands_for(job, 0)
            os.execve(command.arguments[0], command.arguments, command.variables)
        _run_job(job)
    except ValueError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"plait.run: cannot start the program: {error}")
    except ChildFailedError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)
    except SignalException as error:
        sys.exit(128 + error.sigval)


if __name__ == "__main__":
    _run_as_program()
