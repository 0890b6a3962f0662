"""Attributes that stand for the accelerators' settings."""

from typing import Any

from plait import _C


def setting(name: str) -> Any:
    """A bool."""

    def write(_: object, value: object) -> None:
        settings = _C._accelerator_settings()
        setattr(settings, name, bool(value))
        _C._set_accelerator_settings(settings)

    return property(lambda _: getattr(_C._accelerator_settings(), name), write)


def precision(name: str, otherwise: str) -> Any:
    """The same as text, which is "tf32" for True."""
    flag = setting(name)

    def write(owner: object, value: str) -> None:
        if value not in ("tf32", "ieee", "none"):
            raise ValueError(
                f"fp32_precision: expected 'tf32', 'ieee' or 'none', but got {value!r}"
            )
        flag.fset(owner, value == "tf32")

    return property(lambda owner: "tf32" if flag.fget(owner) else otherwise, write)
