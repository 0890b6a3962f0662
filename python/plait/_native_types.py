"""Makes the extension's functions and classes behave as Python's own do."""

from typing import Any, NoReturn

from plait import _C

# Pickles and messages name these classes by their public home.
for _type in (_C.Tensor, _C.dtype, _C.device, _C.memory_format, _C.Generator, _C.OutOfMemoryError):
    _type.__module__ = "plait"
_C.layout.__module__ = _C.UnavailableError.__module__ = "plait"

# Pickles of version 0.1.0 know these functions by other names.
vars(_C).update(
    _col2im=_C._fold, _im2col=_C._unfold, _linalg_cross=_C._cross, _linalg_norm=_C._norm
)


_OVERRIDES = ("__torch_function__", "__torch_dispatch__")


def _check_subclass(cls: type[_C.Tensor], /, **options: Any) -> None:
    super(_C.Tensor, cls).__init_subclass__(**options)
    override = next((name for name in _OVERRIDES if callable(getattr(cls, name, None))), None)
    if override is None:
        return

    # Only instances are refused, so that a library that defines such a class can be imported.
    def refuse(cls: type, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"cannot make a {cls.__name__}: plait's ops would not call its {override}"
        )

    cls.__new__ = staticmethod(refuse)  # type: ignore[assignment, method-assign]


_C.Tensor.__init_subclass__ = classmethod(_check_subclass)  # type: ignore[assignment, method-assign]
