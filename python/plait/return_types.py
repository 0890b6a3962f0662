"""The named tuples that ops return."""

from typing import NamedTuple

from plait._C import Tensor

__all__ = ["ValuesAndIndices"]


class ValuesAndIndices(NamedTuple):
    """Values, and their positions along the dimension that was searched."""

    values: Tensor
    indices: Tensor
