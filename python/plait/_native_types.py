"""Makes the extension's functions and classes behave as Python's own do."""

from plait import _C

# Pickles and messages name these classes by their public home.
for _type in (_C.Tensor, _C.dtype, _C.device, _C.memory_format, _C.Generator, _C.OutOfMemoryError):
    _type.__module__ = "plait"
_C.layout.__module__ = _C.UnavailableError.__module__ = "plait"

# Pickles of version 0.1.0 know these functions by other names.
vars(_C).update(
    _col2im=_C._fold, _im2col=_C._unfold, _linalg_cross=_C._cross, _linalg_norm=_C._norm
)
