"""Lets ranks take different numbers of steps."""

# They are defined with DistributedDataParallel, which is imported without this package.
from plait.nn.parallel._join import Join, Joinable, JoinHook

__all__ = ["Join", "JoinHook", "Joinable"]
