"""Changes how the graph keeps the tensors that backward passes need."""

import functools
from collections.abc import Callable
from typing import Any

from plait import _C
from plait._C import Tensor

__all__ = ["save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """Within a `with` block, the graph keeps `pack_hook(tensor)` in place of each tensor it saves.

    `unpack_hook` turns that into the tensor again. Both deal in values without history.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def __enter__(self) -> None:
        _C._push_packer(lambda tensor: functools.partial(self.unpack_hook, self.pack_hook(tensor)))

    def __exit__(self, *exception: object) -> None:
        _C._pop_packer()


class save_on_cpu(saved_tensors_hooks):
    """Within a `with` block, the graph keeps its tensors on the CPU, to spare a device's memory.

    `pin_memory` is a speed hint. Tensors of every device move, whatever `device_type` is.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(lambda x: (x.device, x.cpu()), lambda packed: packed[1].to(packed[0]))
