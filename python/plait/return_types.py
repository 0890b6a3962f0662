"""The named tuples that ops return."""

from typing import NamedTuple

from plait._C import Tensor

__all__ = ["ValuesAndIndices", "aminmax", "frexp", "histogram", "histogramdd"]


class ValuesAndIndices(NamedTuple):
    """Values, and their positions along the dimension that was searched."""

    values: Tensor
    indices: Tensor


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


class frexp(NamedTuple):
    """The parts of `mantissa * 2**exponent`."""

    mantissa: Tensor
    exponent: Tensor


class histogram(NamedTuple):
    """What each bin holds, and the edges of the bins."""

    hist: Tensor
    bin_edges: Tensor


class histogramdd(NamedTuple):
    """What each bin holds, and the edges along each axis."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]
