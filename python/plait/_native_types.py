"""Makes the extension's functions and classes behave as Python's own do."""

import copyreg
import warnings
from typing import Any

from plait import _C

# Pickles and messages name these classes by their public home.
for _type in (_C.Tensor, _C.dtype, _C.device, _C.memory_format, _C.Generator, _C.OutOfMemoryError):
    _type.__module__ = "plait"
_C.layout.__module__ = _C.UnavailableError.__module__ = "plait"

# A function is pickled by its name, and is its own copy.
for _function in (_C.tanh, _C.Tensor.tanh):
    copyreg.pickle(type(_function), lambda function: str(function.__qualname__))


def _check_subclass(cls: type[_C.Tensor], /, **options: Any) -> None:
    super(_C.Tensor, cls).__init_subclass__(**options)
    if "__torch_function__" in vars(cls):
        warnings.warn(f"plait never calls {cls.__name__}.__torch_function__", stacklevel=2)


_C.Tensor.__init_subclass__ = classmethod(_check_subclass)  # type: ignore[assignment, method-assign]
