"""Tools around training."""

from plait.utils import checkpoint, data, hooks

__all__ = ["checkpoint", "data", "hooks"]
