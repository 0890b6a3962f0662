"""Fused execution: `compile`, `lazy` and `trace`."""

from plait._compile import modules as modules
from plait._compile.entry import compile
from plait._compile.graph import Graph, trace
from plait._compile.lazy import lazy

__all__ = ["Graph", "compile", "lazy", "trace"]
