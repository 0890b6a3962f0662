"""What `gradcheck` shares with its numerics, which it loads only on first use."""

from collections.abc import Callable
from typing import Any

from plait._C import Tensor

_Function = Callable[..., Any]


class GradcheckError(RuntimeError):
    """A gradient disagrees with finite differences."""

    __module__ = "plait.autograd.gradcheck"


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, (tuple, list)) else [values]


def _is_variable(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _is_floating(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())
