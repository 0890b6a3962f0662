"""The command line of `plait.run`, which is that of `torchrun`, and the job that it describes."""

from __future__ import annotations

import argparse
import os
import socket
import sys
import uuid
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import plait
from plait._launcher.mpirun import Mpirun, find_mpirun

_LOGS = "redirect the output in the shell"
# Each of these is taken only with its default, and is refused with the advice.
_REFUSED: dict[str, tuple[Any, str]] = {
    "rdzv-conf": ("", "give the timeout to init_process_group"),
    "start-method": ("spawn", "each rank is a new process"),
    "run-path": (False, "each rank is a new process"),
    "log-dir": (None, _LOGS),
    "redirects": ("0", _LOGS),
    "tee": ("0", _LOGS),
    "log-line-prefix-template": ("", _LOGS),
    "local-ranks-filter": ("", _LOGS),
    "duplicate-stdout-filters": (None, _LOGS),
    "duplicate-stderr-filters": (None, _LOGS),
    "logs-specs": (None, _LOGS),
    "event-log-handler": ("null", "the launcher records no events"),
    "local-addr": (None, "a rank listens on the address by which it reaches rank 0"),
    "numa-binding": (None, "use mpirun --bind-to"),
    "signals-to-handle": ("SIGTERM,SIGINT,SIGHUP,SIGQUIT", "these four are passed on"),
    "exit-barrier-timeout": (None, "a host's launcher does not wait for the others"),
    "virtual-local-rank": (False, "choose the device by LOCAL_RANK"),
}
_SHORT = {"redirects": ["-r"], "tee": ["-t"], "module": ["-m"]}


def get_args_parser() -> argparse.ArgumentParser:
    """A parser of `torchrun`'s arguments, whose result `run` takes."""
    parser = argparse.ArgumentParser(
        "python -m plait.run", description="Starts this host's ranks of a program."
    )

    def add(name: str, text: str, **options: Any) -> None:
        spellings = dict.fromkeys([f"--{name}", f"--{name.replace('-', '_')}"])
        parser.add_argument(*_SHORT.get(name, []), *spellings, help=text, **options)

    add("nproc-per-node", "the ranks on each host: a number, cpu, gpu or auto", default="1")
    add("nnodes", "the number of hosts, each of which runs this command", default="1")
    add("node-rank", "this host's number, from 0", type=int)
    add("master-addr", "the address of host 0, where the ranks meet", default="127.0.0.1")
    add("master-port", "the port there; 29500 for several hosts, else any free one", type=int)
    add("rdzv-endpoint", "HOST[:PORT], in place of the last two", default="")
    add("rdzv-backend", "static or c10d; both need --node-rank", default="static")
    add("rdzv-id", "the job's name, which keeps other jobs' ranks out", default="none")
    add("standalone", "one host, and any free port", action="store_true")
    add("max-restarts", "how often a failed job on one host starts anew", type=int, default=0)
    add("monitor-interval", "seconds between looks at the ranks", type=float, default=0.1)
    add("shutdown-timeout", "seconds between asking ranks to end and killing them", type=float)
    add("role", "the value of ROLE_NAME", default="default")
    add(
        "transport",
        "by default PLAIT_RUN_TRANSPORT, or else MPI on one host that has it",
        choices=["mpi", "sockets"],
    )
    add("module", "run a module, as python -m does", action="store_true")
    add("no-python", "run any program", action="store_true")
    for name, (default, _) in _REFUSED.items():
        action = "store_true" if default is False else "store"
        add(name, argparse.SUPPRESS, action=action, default=default)
    parser.add_argument("training_script", metavar="script")
    parser.add_argument("training_script_args", metavar="arguments", nargs=argparse.REMAINDER)
    return parser


@dataclass(frozen=True)
class Job:
    """What this host has to start."""

    command: list[str]
    hosts: int
    host: int
    ranks_per_host: int
    master_address: str
    master_port: int
    name: str
    role: str
    max_restarts: int
    monitor_interval: float
    shutdown_timeout: float
    #: None if the launcher starts the ranks itself.
    mpirun: Mpirun | None


def _require(holds: bool, expected: str, got: object) -> None:
    if not holds:
        raise ValueError(f"plait.run: expected {expected}, but got {got}")


def _count_hosts(given: object) -> int:
    fewest, _, most = str(given).partition(":")
    _require(fewest.isdecimal() and int(fewest) > 0, "a positive --nnodes", given)
    _require(most in ("", fewest), "a fixed --nnodes, as a job cannot grow or shrink", given)
    return int(fewest)


def _count_ranks(given: object) -> int:
    text = str(given)
    if text in ("gpu", "auto"):
        gpus = plait.cuda.device_count()
        _require(gpus > 0 or text == "auto", "a CUDA device for --nproc-per-node gpu", "none")
        text = str(gpus or "cpu")
    if text == "cpu":
        return len(os.sched_getaffinity(0))
    _require(
        text.isdecimal() and int(text) > 0, "a positive --nproc-per-node, cpu, gpu or auto", given
    )
    return int(text)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _meeting_place(args: argparse.Namespace, hosts: int) -> tuple[str, int]:
    if args.standalone:
        _require(hosts == 1, "one host with --standalone", hosts)
        return "127.0.0.1", _free_port()
    address, port = args.master_addr, args.master_port
    if args.rdzv_endpoint:
        endpoint = urlsplit(f"//{args.rdzv_endpoint}")
        _require(bool(endpoint.hostname), "HOST[:PORT] as --rdzv-endpoint", args.rdzv_endpoint)
        address = endpoint.hostname
        port = port if endpoint.port is None else endpoint.port
    if hosts == 1 and not int(port or 0):
        return address, _free_port()
    port = 29500 if port is None else int(port)
    _require(0 < port < 2**16, "a port from 1 to 65535", port)
    return address, port


def _choose_mpirun(transport: str | None, hosts: int) -> Mpirun | None:
    transport = transport or os.environ.get("PLAIT_RUN_TRANSPORT") or None
    _require(transport in (None, "mpi", "sockets"), "the transport mpi or sockets", transport)
    mpirun = find_mpirun() if hosts == 1 and transport != "sockets" else None
    if transport == "mpi":
        _require(hosts == 1, "one host for MPI; for several, call mpirun yourself", hosts)
        wanted = "an mpirun on PATH of an MPI that plait was built for, Open MPI or MPICH"
        _require(mpirun is not None, wanted, "none")
    return mpirun


def _command(args: argparse.Namespace) -> list[str]:
    _require(not (args.module and args.no_python), "either --module or --no-python", "both")
    python = [] if args.no_python else [sys.executable, "-u", *["-m"] * args.module]
    return [*python, args.training_script, *args.training_script_args]


def job_for(args: argparse.Namespace) -> Job:
    """Raises a ValueError for what cannot be honoured. Other programs set numbers as text."""
    for name, (default, advice) in _REFUSED.items():
        if (given := getattr(args, name.replace("-", "_"))) != default:
            raise ValueError(f"plait.run: expected no --{name}, but got {given!r}; {advice}")
    hosts, host = _count_hosts(args.nnodes), int(args.node_rank or 0)
    backend, restarts = args.rdzv_backend, int(args.max_restarts)
    _require(backend in ("static", "c10d"), "the --rdzv-backend static or c10d", backend)
    _require(
        hosts == 1 or backend == "static" or args.node_rank is not None,
        "a --node-rank, as the hosts do not choose their numbers",
        "none",
    )
    _require(0 <= host < hosts, f"a --node-rank below {hosts}", host)
    _require(restarts >= 0, "a --max-restarts of at least 0", restarts)
    _require(restarts == 0 or hosts == 1, "one host with --max-restarts", hosts)
    interval = float(args.monitor_interval)
    grace = 5.0 if args.shutdown_timeout is None else float(args.shutdown_timeout)
    _require(interval > 0, "a positive --monitor-interval", interval)
    _require(grace >= 0, "a --shutdown-timeout of at least 0", grace)
    address, port = _meeting_place(args, hosts)
    return Job(
        command=_command(args),
        hosts=hosts,
        host=host,
        ranks_per_host=_count_ranks(args.nproc_per_node),
        master_address=address,
        master_port=port,
        name=str(uuid.uuid4()) if args.rdzv_id == "none" and hosts == 1 else args.rdzv_id,
        role=args.role,
        max_restarts=restarts,
        monitor_interval=interval,
        shutdown_timeout=grace,
        mpirun=_choose_mpirun(args.transport, hosts),
    )
