"""Graph mode: `compile` and `trace`."""

from plait._compile.entry import compile
from plait._compile.graph import Graph, trace

__all__ = ["Graph", "compile", "trace"]
