"""Names around `distributed` that the layout's stand-ins do not cover."""

from dataclasses import dataclass

from plait import distributed, run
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
for _name in ("get_args_parser", "main", "run"):
    provide(f"distributed.run.{_name}", getattr(run, _name))

lack("""
    distributed.FileStore distributed.TCPStore distributed.Store distributed.PrefixStore
    distributed.HashStore distributed.GradBucket distributed.Reducer _C._distributed_c10d.Reducer
    distributed.tensor.placement_types._StridedShard distributed.utils._sync_module_states
""")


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
