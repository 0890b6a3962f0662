"""The OpenCL devices, GPUs first. It has the functions of `plait.cuda`."""

import sys
from typing import TYPE_CHECKING, Any

from plait._devices.module import DeviceModule

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...


sys.modules[__name__] = DeviceModule("opencl")
