"""Names around `distributed` that the layout's stand-ins do not cover."""

from plait.compat._additions import answer, provide
from plait.compat._lacking import lack

answer(
    """
    distributed.is_ucc_available distributed.is_xccl_available distributed.rpc.is_available
    distributed.distributed_c10d.is_xccl_available
    """,
    False,
)
provide("distributed.distributed_c10d._pg_map", {})
lack("""
    distributed.FileStore distributed.TCPStore distributed.Store distributed.PrefixStore
    distributed.HashStore distributed.GradBucket distributed.Reducer _C._distributed_c10d.Reducer
    distributed.tensor.placement_types._StridedShard distributed.utils._sync_module_states
""")
