"""Layers look up `nn.functional` and `nn.init` at each call, since libraries patch both.

transformers, for one, patches `nn.init` to keep `reset_parameters` off the weights that it loaded.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import ClassVar, Protocol

from plait import Tensor
from plait.nn import functional as F
from plait.nn import init


class _Layer(Protocol):
    _plait_function: ClassVar[str]


def function_of(layer: _Layer) -> Callable[..., Tensor]:
    """The function of `nn.functional` that the layer's class names."""
    return getattr(F, layer._plait_function)  # type: ignore[no-any-return]


def reset_weight_and_bias(weight: Tensor, bias: Tensor | None) -> None:
    """Draws both uniformly within 1 / sqrt(fan_in)."""
    # This slope gives that bound.
    init.kaiming_uniform_(weight, a=math.sqrt(5))
    if bias is not None:
        fan_in, _ = init._calculate_fan_in_and_fan_out(weight)
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        init.uniform_(bias, -bound, bound)
