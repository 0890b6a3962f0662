"""The processes that make up a host's part of a job, with their variables."""

from __future__ import annotations

import os
import shlex
import signal
from dataclasses import dataclass

from plait._launcher.arguments import Job

_RANK_VARIABLES = ("RANK", "LOCAL_RANK", "ROLE_RANK")


@dataclass(frozen=True)
class Command:
    """One process to start."""

    name: str
    arguments: list[str]
    variables: dict[str, str]
    #: What it gets if the launcher is killed.
    last_signal: signal.Signals


def _variables(**values: object) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


def commands_for(job: Job, restart: int) -> list[Command]:
    """One `mpirun`, or else each rank."""
    size = job.hosts * job.ranks_per_host
    shared = os.environ | _variables(
        MASTER_ADDR=job.master_address,
        MASTER_PORT=job.master_port,
        WORLD_SIZE=size,
        LOCAL_WORLD_SIZE=job.ranks_per_host,
        GROUP_RANK=job.host,
        GROUP_WORLD_SIZE=job.hosts,
        ROLE_NAME=job.role,
        ROLE_WORLD_SIZE=size,
        TORCHELASTIC_RUN_ID=job.name,
        TORCHELASTIC_RESTART_COUNT=restart,
        TORCHELASTIC_MAX_RESTARTS=job.max_restarts,
        TORCHELASTIC_USE_AGENT_STORE=False,
    )
    if job.mpirun is not None:
        shared.pop("PLAIT_RUN_RANK", None)
        # mpirun takes a lone ":" for the start of another program, so the command is a variable.
        shared["PLAIT_RUN_COMMAND"] = shlex.join(job.command)
        ranks = " ".join(f"{name}=${job.mpirun.rank_variable}" for name in _RANK_VARIABLES)
        script = f'eval "set -- $PLAIT_RUN_COMMAND"; {ranks} exec "$@"'
        arguments = [*job.mpirun.command, "-n", str(size), "sh", "-c", script]
        return [Command("mpirun", arguments, shared, signal.SIGTERM)]
    commands = []
    for local_rank in range(job.ranks_per_host):
        rank = job.host * job.ranks_per_host + local_rank
        # With plait's own two, a process is a rank from its start, as under mpirun.
        own = _variables(
            RANK=rank,
            LOCAL_RANK=local_rank,
            ROLE_RANK=rank,
            PLAIT_RUN_RANK=rank,
            PLAIT_RUN_WORLD_SIZE=size,
        )
        commands.append(Command(f"rank {rank}", job.command, shared | own, signal.SIGKILL))
    return commands
