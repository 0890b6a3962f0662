"""How a process becomes a rank of a job, and stops being one."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from datetime import timedelta
from urllib.parse import parse_qsl, unquote, urlsplit

from plait import _C
from plait.distributed import _faults
from plait.distributed._backends import check_backend, check_device
from plait.distributed._groups import GroupLike, duration, get_rank, get_world_size, native

__all__ = [
    "default_pg_timeout",
    "destroy_process_group",
    "init_process_group",
    "is_initialized",
    "is_torchelastic_launched",
]

#: How long a rank waits for others, unless it is given a timeout.
default_pg_timeout = timedelta(minutes=30)

_OP = "init_process_group"
_is_initialized = False


@dataclass
class _Method:
    """An `init_method`. With neither a port nor a file, the environment says where ranks meet."""

    host: str = ""
    port: int | None = None
    file: str = ""
    query: dict[str, str] = field(default_factory=dict)


def _parse(init_method: str | None) -> _Method:
    try:
        url = urlsplit("env://" if init_method is None else init_method)
        query = dict(parse_qsl(url.query))
        if query.keys() <= {"rank", "world_size"}:
            if url.scheme == "env":
                return _Method(query=query)
            if url.scheme == "tcp" and url.hostname and url.port is not None:
                return _Method(url.hostname, url.port, query=query)
            if url.scheme == "file" and (path := unquote(url.netloc + url.path)):
                return _Method(os.environ.get("MASTER_ADDR") or "127.0.0.1", 0, path, query)
    except (ValueError, AttributeError):
        pass  # a port that is no number, or no text at all
    raise ValueError(
        f"{_OP}: expected as init_method 'env://', 'tcp://host:port' or 'file://path', but got "
        f"{init_method!r}"
    )


def _number(name: str, given: int, method: _Method, reads_environment: bool) -> int:
    """The argument, or else what the method or the environment says, or else -1."""
    if given != -1:
        return given
    text = method.query.get(name, os.environ.get(name.upper()) if reads_environment else None)
    if text and not text.lstrip("-").isdecimal():
        raise ValueError(f"{_OP}: expected a number as {name.upper()}, but got {text!r}")
    return int(text or -1)


def _meet(method: _Method, rank: int, size: int, name: str, timeout: timedelta | None) -> None:
    if rank == -1:
        raise ValueError(
            f"{_OP}: expected a rank for this process of {size}, as an argument or in RANK, but "
            "got none; or start the program with python -m plait.run --nproc-per-node N"
        )
    if method.port is None:
        _C._join_job_of_environment(rank, size, name, timeout)
    else:
        job = os.environ.get("TORCHELASTIC_RUN_ID", "") + name
        _C._join_job(rank, size, method.host, method.port, method.file, job, timeout)
    _faults.exit_soon_after_uncaught_errors()


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | float | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: None = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: _C.device | int | None = None,
) -> None:
    """Connects the ranks, and returns once all have called it.

    Args:
        init_method: Where they meet: "tcp://host:port", "file://path", or by default "env://", for
            the launcher's way or else MASTER_ADDR and MASTER_PORT.
        timeout: How long a rank waits for others before it raises; by default 30 minutes.
        world_size, rank: By default WORLD_SIZE and RANK. Under a launcher they must be its own.
        store, pg_options: Only None.
        group_name: The job's name, which keeps other jobs' ranks out, as a launcher does.
        device_id: This rank's accelerator, which must exist.
    """
    global _is_initialized  # noqa: PLW0603
    check_backend(_OP, backend)
    check_device(_OP, device_id)
    for name, given in (("store", store), ("pg_options", pg_options)):
        if given is not None:
            raise ValueError(f"{_OP}: expected no {name}, as plait has none, but got {given!r}")
    method, is_dry = _parse(init_method), _C._is_dry_run()
    has_place = is_dry or get_world_size() > 1
    world_size = _number("world_size", world_size, method, not is_dry)
    rank = _number("rank", rank, method, not has_place and world_size != -1)
    if not has_place and world_size not in (-1, 1):
        _meet(method, rank, world_size, group_name, duration(timeout))
    elif world_size not in (-1, get_world_size()) or rank not in (-1, get_rank()):
        raise RuntimeError(
            f"{_OP}: got world_size={world_size} and rank={rank}, but this is rank {get_rank()} of "
            f"{get_world_size()}"
        )
    elif method.port is not None and has_place and not is_dry:
        _meet(method, get_rank(), get_world_size(), group_name, duration(timeout))
    else:
        _C._init_distributed(duration(timeout))
    _is_initialized = _is_initialized or not is_dry


def destroy_process_group(group: GroupLike = None) -> None:
    """Undoes `init_process_group`, without waiting for other ranks to do so.

    A launcher's connections last until the process exits, and a group's as long as its world's.
    """
    global _is_initialized  # noqa: PLW0603
    if native("destroy_process_group", group).name() == "world" and not _C._is_dry_run():
        _is_initialized = False
        _C._leave_job()


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, or this is a dry run."""
    return _is_initialized or _C._is_dry_run()


def is_torchelastic_launched() -> bool:
    """Whether `plait.run` or `torchrun` has started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ
