"""Data parallelism across processes."""

from plait.nn.parallel.distributed import DistributedDataParallel as DistributedDataParallel
