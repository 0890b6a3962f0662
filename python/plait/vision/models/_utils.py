"""What several models, and the programs that build on them, share."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping

from plait import Tensor, nn

__all__ = ["IntermediateLayerGetter"]


class IntermediateLayerGetter(nn.ModuleDict):
    """Runs a model's children in turn, and gives a dict of what some of them gave.

    `return_layers` maps those children's names to the dict's keys. Later children are left out.
    """

    def __init__(self, model: nn.Module, return_layers: Mapping[str, str]) -> None:
        children = dict(model.named_children())
        if not return_layers or not return_layers.keys() <= children.keys():
            raise ValueError(
                f"IntermediateLayerGetter: expected return_layers among {list(children)}, but got "
                f"{list(return_layers)}"
            )
        count = 1 + max(map(list(children).index, return_layers))
        super().__init__(OrderedDict(list(children.items())[:count]))
        self.return_layers = return_layers

    def forward(self, x: Tensor) -> OrderedDict[str, Tensor]:
        results = OrderedDict()
        for name, layer in self.items():
            x = layer(x)
            if name in self.return_layers:
                results[self.return_layers[name]] = x
        return results


def _make_divisible(v: float, divisor: int, min_value: int | None = None) -> int:
    """The nearest multiple of `divisor`, or the next if that would lose more than a tenth."""
    nearest = max(int(v / divisor + 0.5) * divisor, divisor if min_value is None else min_value)
    return nearest if nearest >= 0.9 * v else nearest + divisor


Initializer = Callable[[Tensor], object]


def kaiming_by_outputs(weight: Tensor) -> None:
    nn.init.kaiming_normal_(weight, mode="fan_out", nonlinearity="relu")


def small_normal(weight: Tensor) -> None:
    nn.init.normal_(weight, std=0.01)


def initialise(model: nn.Module, conv: Initializer, linear: Initializer) -> None:
    """Sets the weights of these two kinds of layer, and zeroes their biases."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            (conv if isinstance(layer, nn.Conv2d) else linear)(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def check_stride(owner: object, stride: int) -> None:
    if stride not in (1, 2):
        raise ValueError(f"{type(owner).__name__}: expected a stride of 1 or 2, but got {stride}")
