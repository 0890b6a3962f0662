"""Names around `distributed` that the layout's stand-ins do not cover."""

import functools
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from plait import distributed, nn, run
from plait.compat._additions import answer, at, provide
from plait.compat._lacking import lack

answer(
    """
    distributed.is_ucc_available distributed.is_xccl_available distributed.rpc.is_available
    distributed.distributed_c10d.is_xccl_available
    """,
    False,
)
provide("distributed.distributed_c10d._pg_map", {})
provide("distributed.constants.default_pg_timeout", distributed.default_pg_timeout)
at("distributed.distributed_c10d._get_default_group")(lambda: distributed.group.WORLD)
provide("distributed.elastic.multiprocessing.api.SignalException", run.SignalException)
provide("distributed.elastic.multiprocessing.errors.ChildFailedError", run.ChildFailedError)
# It only copies a traceback to a file, and the launcher shows that anyway.
at("distributed.elastic.multiprocessing.errors.record")(lambda fn: fn)
provide("distributed.all_gather_single", distributed.all_gather_into_tensor)
provide("distributed.reduce_scatter_single", distributed.reduce_scatter_tensor)
for _name in ("get_args_parser", "main", "run"):
    provide(f"distributed.run.{_name}", getattr(run, _name))

lack("""
    distributed.FileStore distributed.TCPStore distributed.HashStore distributed.GradBucket
    distributed.Reducer _C._distributed_c10d.Reducer
    distributed.tensor.placement_types._StridedShard
""")


#: What the program last gave to `init_process_group`.
_asked = {"backend": None}


@at("distributed.distributed_c10d.init_process_group distributed.init_process_group")
@functools.wraps(distributed.init_process_group)
def _init_process_group(backend: Any = None, *arguments: Any, **options: Any) -> None:
    distributed.init_process_group(backend, *arguments, **options)
    _asked["backend"] = backend


@at("distributed.distributed_c10d.get_backend distributed.get_backend")
def _get_backend(group: Any = None) -> str:
    """Also "gloo" where MPI stands in for it, since libraries choose their calls by the answer."""
    actual = distributed.get_backend(group)
    return distributed.Backend.GLOO if "gloo" in str(_asked["backend"]) else actual


@at("distributed.utils._sync_module_states")
def _sync_module_states(
    module: nn.Module,
    process_group: Any,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    buffers = module.named_buffers() if broadcast_buffers else ()
    for name, tensor in (*module.named_parameters(), *buffers):
        if name not in params_and_buffers_to_ignore:
            distributed.broadcast(tensor.detach(), group=process_group, group_src=src)


# Libraries describe their plans for sharding with these as they are imported.
_PLACEMENTS = (
    "distributed.tensor.placement_types.{0} distributed.tensor.{0} distributed._tensor.{0}"
)


@at(_PLACEMENTS.format("Placement"))
@dataclass(frozen=True)
class _Placement:
    """How a `DTensor`, which plait lacks, would lie on the ranks."""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, _Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        return isinstance(self, _Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        return isinstance(self, _Partial) and reduce_op in (None, self.reduce_op)


@at(_PLACEMENTS.format("Shard"))
@dataclass(frozen=True)
class _Shard(_Placement):
    dim: int


@at(_PLACEMENTS.format("Replicate"))
@dataclass(frozen=True)
class _Replicate(_Placement):
    pass


@at(_PLACEMENTS.format("Partial"))
@dataclass(frozen=True)
class _Partial(_Placement):
    reduce_op: str = "sum"
