"""The named tuples that ops return."""

from typing import NamedTuple

from plait._C import Tensor

__all__ = ["ValuesAndIndices", "aminmax"]


class ValuesAndIndices(NamedTuple):
    """Values, and their positions along the dimension that was searched."""

    values: Tensor
    indices: Tensor


class aminmax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor
