"""Tools around training."""

from plait.utils import data, hooks

__all__ = ["data", "hooks"]
