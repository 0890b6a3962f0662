"""plait's own CPU loops.

`allow_winograd` says whether large 3x3 convolutions may use Winograd's method where it is safe.
"""

import sys
import types

from plait import _C
from plait.cpu import capability as get_cpu_capability

__all__ = ["allow_winograd", "get_cpu_capability"]


class _Module(types.ModuleType):
    @property
    def allow_winograd(self) -> bool:
        return _C._allows_winograd()

    @allow_winograd.setter
    def allow_winograd(self, allows: object) -> None:
        _C._set_allow_winograd(bool(allows))


allow_winograd: bool
sys.modules[__name__].__class__ = _Module
