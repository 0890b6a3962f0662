"""What exists only because PyTorch's libraries ask for it, by topic.

Each name has the meaning that it has in PyTorch, or raises when it is used.
"""

from plait.compat._torch import (
    aten,
    classes,
    compiled,
    compilers,
    data,
    devices,
    distributed,
    files,
    flops,
    foreach,
    helpers,
    layers,
    profiling,
    random_states,
    rebuilding,
    sparse,
    tensors,
    trees,
    versions,
)
from plait.compat._torch.classes import extend_classes

__all__ = [
    "aten",
    "classes",
    "compiled",
    "compilers",
    "data",
    "devices",
    "distributed",
    "extend_classes",
    "files",
    "flops",
    "foreach",
    "helpers",
    "layers",
    "profiling",
    "random_states",
    "rebuilding",
    "sparse",
    "tensors",
    "trees",
    "versions",
]
