"""The ways of calling `einsum`."""

from __future__ import annotations

import string
from collections.abc import Iterable
from typing import Any

from plait import _C
from plait._C import Tensor

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


def einsum(*args: Any) -> Tensor:
    """Multiplies the operands, and sums over the labels that the result lacks.

    Call it as `einsum("ij,jk->ik", a, b)`, with the operands in a list, or with numbers for labels:
    `einsum(a, [0, 1], b, [1, 2], [0, 2])`. A label that repeats within an operand takes its
    diagonal, and `...` stands for further dimensions. If the result's labels are left out, they are
    `...` and then those that appear once, in order.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and operands, or operands and their labels")
    if isinstance(args[0], Tensor):
        paired = len(args) // 2 * 2
        equation = ",".join(map(_spelled, args[1:paired:2]))
        if paired < len(args):
            equation += f"->{_spelled(args[-1])}"
        return _C._einsum(equation, args[:paired:2])
    in_one_list = len(args) == 2 and isinstance(args[1], (list, tuple))
    return _C._einsum(args[0], args[1] if in_one_list else args[1:])


def _spelled(labels: Iterable[Any]) -> str:
    text = ""
    for label in labels:
        if label is not ... and label not in range(len(_LETTERS)):
            raise ValueError(f"einsum: expected labels in [0, {len(_LETTERS)}), but got {label!r}")
        text += "..." if label is ... else _LETTERS[label]
    return text
