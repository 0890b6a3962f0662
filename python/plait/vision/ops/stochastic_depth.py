"""The dropout of whole residual branches (arXiv:1603.09382)."""

from __future__ import annotations

from plait import _C, Tensor, nn

__all__ = ["StochasticDepth", "stochastic_depth"]


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """In training, zeroes each "row" or the whole "batch" with probability `p`.

    What stays is scaled by 1 / (1 - p).
    """
    return _C._stochastic_depth(input, p, mode, training)


class StochasticDepth(nn.Module):
    """`stochastic_depth` as a layer."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
