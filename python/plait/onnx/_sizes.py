"""Numbers that depend on the dynamic dimensions of a graph."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple, cast


class Unsupported(Exception):
    """Names what ONNX cannot express."""


class Dynamic:
    """Stands for an integer. It knows how it is computed, and its value in each of the graph's
    samples. Those settle comparisons, and arithmetic gives a plain int where they are all equal.
    """

    def __init__(self, samples: tuple[int, ...], op: str, *operands: Any) -> None:
        """`op` is ONNX's, or "Div" for rounding down, or "Shape" with an input and a dimension."""
        self.samples, self.op, self.operands = samples, op, operands

    def _with(self, other: int, function: Callable[[int, int], Any]) -> tuple[Any, ...]:
        others = other.samples if isinstance(other, Dynamic) else [other] * len(self.samples)
        return tuple(map(function, self.samples, others))

    def _compare(self, other: int, relation: Callable[[int, int], bool]) -> bool:
        answers = set(self._with(other, relation))
        if len(answers) > 1:
            raise Unsupported("a choice that depends on a dynamic size")
        return bool(answers.pop())

    def _compute(self, op: str, other: Any, is_swapped: bool = False) -> Any:
        function = _ARITHMETIC[op]
        samples = self._with(other, (lambda a, b: function(b, a)) if is_swapped else function)
        if len(set(samples)) == 1:
            return samples[0]
        operands = (other, self) if is_swapped else (self, other)
        return self if samples == self.samples else Dynamic(samples, op, *operands)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dynamic) and self.samples == other.samples

    def __hash__(self) -> int:
        return hash(self.samples)

    def __bool__(self) -> bool:
        return True

    def __lt__(self, other: int) -> bool:
        return self._compare(other, operator.lt)

    def __le__(self, other: int) -> bool:
        return self._compare(other, operator.le)

    def __gt__(self, other: int) -> bool:
        return self._compare(other, operator.gt)

    def __ge__(self, other: int) -> bool:
        return self._compare(other, operator.ge)

    def __neg__(self) -> Any:
        return self._compute("Mul", -1)

    def __add__(self, other: int) -> Any:
        return self._compute("Add", other)

    def __mul__(self, other: int) -> Any:
        return self._compute("Mul", other)

    def __sub__(self, other: int) -> Any:
        return self._compute("Sub", other)

    def __floordiv__(self, other: int) -> Any:
        return self._compute("Div", other)

    def __mod__(self, other: int) -> Any:
        return self._compute("Mod", other)

    def __rsub__(self, other: int) -> Any:
        return self._compute("Sub", other, is_swapped=True)

    def __rfloordiv__(self, other: int) -> Any:
        return self._compute("Div", other, is_swapped=True)

    def __rmod__(self, other: int) -> Any:
        return self._compute("Mod", other, is_swapped=True)

    __radd__ = __add__
    __rmul__ = __mul__


_ARITHMETIC = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.floordiv,
    "Mod": operator.mod,
}


class Real(NamedTuple):
    """`factor` times each of some integers to its power."""

    factor: float
    powers: list[tuple[int, float]]


def largest(number: int) -> int:
    """In any sample."""
    return max(number.samples) if isinstance(number, Dynamic) else number


def filled_in(description: dict[str, Any]) -> tuple[dict[str, Any], dict[int, str]]:
    """A graph's description with `Dynamic` and `Real` in its blanks, and its variables' names."""
    if "dynamic" not in description:
        return description, {}
    saved = description["dynamic"]
    terms: list[int] = []
    for variable, samples in enumerate(zip(*saved["samples"], strict=True)):
        input, dim, _, scale, shift = next(
            x for x in saved["variables"]["uses"] if x[2] == variable
        )
        size = Dynamic(tuple(scale * n + shift for n in samples), "Shape", input, dim)
        terms.append((cast(int, size) - shift) // scale)
    names = {terms[i]: name for i, (name, *_) in enumerate(saved["variables"]["ranges"])}
    for kind, first, second, a, b, c in saved["formulas"]:
        x, y = terms[first], terms[second]
        terms.append(
            a * x + b * y + c if kind == "sum" else x * y if kind == "product" else (x + c) // a
        )

    def fill(tree: Any) -> Any:
        match tree:
            case {"$integer": term}:
                return terms[term]
            case {"$real": [factor, *rest]}:
                return Real(
                    factor, [(terms[i], p) for i, p in zip(rest[::2], rest[1::2], strict=True)]
                )
            case {"$dims": items}:
                return tuple(map(fill, items))
            case dict():
                return {key: fill(value) for key, value in tree.items()}
            case list():
                return [fill(item) for item in tree]
        return tree

    return fill(description), names
