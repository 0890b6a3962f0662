"""How the main process and one worker talk: a socket for messages, and a board of shared words.

Replies are single packets, so the main process never has to wait for the rest of one.
"""

from __future__ import annotations

import contextlib
import enum
import errno
import os
import pickle
import resource
import socket
from collections.abc import Iterator
from typing import Any, NamedTuple

# The most that a reply holds in itself. Anything larger goes through shared memory.
INLINE_BYTES = 32 << 10
_PACKET_BYTES = 2 * INLINE_BYTES
_MOST_DESCRIPTORS = 253  # Linux's limit for one packet
_MORE, _LAST = b"+", b"."


class Word(enum.IntEnum):
    """The board's words, which can be read however a process is stuck or has died."""

    TURN = 0  # the pass whose batches are wanted
    BATCH = 1  # what the worker is loading, or IDLE or STARTING
    POSITION = 2  # the sample within that batch, or UNKNOWN


IDLE, STARTING, UNKNOWN = -1, -2, -1


class Begin(NamedTuple):
    """Starts a pass. A stream skips its first `skip` batches, which must have this `checksum`."""

    turn: int
    seed: int
    skip: int
    checksum: int
    # Where the generators go on from, after `worker_init_fn`.
    generators: dict[str, Any] | None
    salts: dict[str, int]
    # For a stream: the states that the generators which it holds start from, and their `Repeats`.
    starts: dict[str, Any]
    repeats: dict[str, list[int]]


class Load(NamedTuple):
    """Asks for a batch, and tells which buffers can be used again and which will not return."""

    number: int
    seed: int
    indices: Any
    freed: list[int]
    kept: list[int]


class Reply(NamedTuple):
    """Answers a `Load`. One descriptor comes with it for each buffer in `new`."""

    turn: int
    number: int
    # The pickled batch or where it lies, a `Failure`, or None at the end of a stream.
    body: Any
    used: list[int]
    new: list[int]
    retired: list[int]
    # The generators after this batch, packed as a body is, if a `worker_init_fn` has seeded them.
    generators: Any = None
    # Of a stream up to this batch.
    checksum: int = 0


def packets(request: Begin | Load | None) -> Iterator[bytes]:
    """A request of any size. None tells the worker to exit."""
    data = pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
    for start in range(0, len(data), INLINE_BYTES):
        end = start + INLINE_BYTES
        yield (_MORE if end < len(data) else _LAST) + data[start:end]


def receive_request(link: socket.socket) -> Begin | Load | None:
    """Waits for it. A closed socket counts as None."""
    data = bytearray()
    # Closing it with replies unread resets it.
    with contextlib.suppress(ConnectionResetError):
        while packet := link.recv(_PACKET_BYTES):
            data += packet[1:]
            if packet.startswith(_LAST):
                request: Begin | Load | None = pickle.loads(data)
                return request
    return None


def send_reply(link: socket.socket, reply: Reply, descriptors: list[int]) -> None:
    """The descriptors stay open."""
    socket.send_fds(link, [pickle.dumps(reply, pickle.HIGHEST_PROTOCOL)], descriptors)


def receive_reply(link: socket.socket) -> tuple[Reply, list[int]]:
    """The caller owns the descriptors. A closed socket is an EOFError."""
    packet, descriptors, flags, _ = socket.recv_fds(link, _PACKET_BYTES, _MOST_DESCRIPTORS)
    if flags & socket.MSG_CTRUNC:
        for descriptor in descriptors:
            os.close(descriptor)
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
    return pickle.loads(packet), descriptors


def limit_behind(error: BaseException) -> str:
    """Names the limit on descriptors if it caused the error."""
    if not (isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ETOOMANYREFS)):
        return ""
    return (
        f"Too many open files: the limit is {resource.getrlimit(resource.RLIMIT_NOFILE)[0]}. "
        "Raise it with `ulimit -n`. A DataLoader needs three for each worker."
    )
