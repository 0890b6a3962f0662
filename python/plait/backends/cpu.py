"""plait's own CPU loops."""

from plait.cpu import capability as get_cpu_capability

__all__ = ["get_cpu_capability"]
