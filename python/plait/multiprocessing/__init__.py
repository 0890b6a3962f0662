"""Python's `multiprocessing`, whose queues and pipes now pass tensors in shared memory."""

import multiprocessing as _multiprocessing
import resource as _resource
from multiprocessing import *

from plait import Tensor as _Tensor
from plait.multiprocessing import _reductions
from plait.multiprocessing._spawn import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    spawn,
    start_processes,
)
from plait.nn import Parameter as _Parameter

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _multiprocessing.__all__

_reductions.register(_Tensor)
_reductions.register(_Parameter)

_strategy = ["file_descriptor"]


def get_all_sharing_strategies() -> set[str]:
    """PyTorch's names. In plait both share memory that has no name, and cannot be left behind."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """What `set_sharing_strategy` was last given."""
    return _strategy[0]


def set_sharing_strategy(new_strategy: str) -> None:
    """With "file_system", the program may hold as many shared tensors as the system allows it.

    Each holds a descriptor, so this raises the limit on open files to its hard limit, here and in
    the processes that start afterwards.
    """
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(
            f"invalid sharing strategy {new_strategy!r}, expected one of "
            f"{sorted(get_all_sharing_strategies())}"
        )
    if new_strategy == "file_system":
        most = _resource.getrlimit(_resource.RLIMIT_NOFILE)[1]
        _resource.setrlimit(_resource.RLIMIT_NOFILE, (most, most))
    _strategy[0] = new_strategy
